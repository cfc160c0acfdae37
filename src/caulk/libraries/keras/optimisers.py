"""Keras: variables and optimisers, in a training loop of the user's own."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from caulk.flow import models, sources
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import is_empty, lookup
from caulk.libraries.shared import gradients, variables
from caulk.libraries.shared.handlers import nothing
from caulk.lineage.influences import merge_all
from caulk.lineage.values import Lineage, learning

handler("keras.Variable.assign*")(variables.assigned)
handler("keras.BaseOptimizer.build")(nothing)


@handler("keras.Variable.numpy")
def _read(op: Op) -> Lineage | None:
    return lookup(variables.holder(op.receiver))


def _noted(pairs: Iterable[Any], into: list[Any]) -> Iterator[Any]:
    for pair in pairs:
        into.append(pair)
        yield pair


@before("keras.BaseOptimizer.apply_gradients")
def _before_step(op: Op) -> None:
    """The pairs usually come from `zip`, which can be read only once."""
    op.before = []
    kwargs = {name: value for name, value in op.kwargs.items() if name != "grads_and_vars"}
    if (pairs := op.argument(0)) is not None:
        op.run = functools.partial(op.function, _noted(pairs, op.before), *op.args[1:], **kwargs)


@handler("keras.BaseOptimizer.apply_gradients", "keras.BaseOptimizer.apply")
def _step(op: Op) -> None:
    optimiser, pairs = op.receiver, op.before
    if pairs is None:
        wanted = op.argument(1) or optimiser._trainable_variables
        pairs = zip(op.argument(0), wanted, strict=False)
    pairs = [(gradient, variable) for gradient, variable in pairs if gradient is not None]
    found = [lookup(gradient) for gradient, _ in pairs]
    stepped = [variable for _, variable in pairs]
    settings = [models.settings_in(op, [optimiser]), op.control]
    if any(map(is_empty, found)):
        lost = sources.unknown_step(op.site, "a gradient that was not seen made")
        settings.append(gradients.untrained(op, lost).learned)
    own = variables.lineages([*stepped, *optimiser.variables])
    lineage = gradients.combined([*own, *filter(None, found), learning(merge_all(settings))])
    variables.write(stepped, lineage)
    op.read = None
