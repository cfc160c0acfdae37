"""Functions that `jax.jit` or `tf.function` has compiled, which run no Python after the first call.

Their graph says which inputs each output comes from, and whether by way of a gradient.
"""

from caulk.libraries.shared.compiled.calls import follow
from caulk.libraries.shared.compiled.graphs import Graph
from caulk.libraries.shared.compiled.inputs import Constants, choices_in, identified

__all__ = ["Constants", "Graph", "choices_in", "follow", "identified"]
