"""TensorFlow 2."""

import sys

from caulk.flow.session import RUN
from caulk.libraries.tensorflow import datasets, functions, iterators, pipelines, tensors, training
from caulk.lineage.sites import NOWHERE

__all__ = ["datasets", "functions", "iterators", "pipelines", "tensors", "training"]

# The batches of a data set that another library has made must not pass for new data.
if RUN.active and "tensorflow.python.data.ops.dataset_ops" in sys.modules:
    iterators.watch(NOWHERE)
