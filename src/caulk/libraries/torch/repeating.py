"""PyTorch: under `--quick`, a loader hands out an earlier batch for the indices that it has drawn.

Only the rows of such a batch matter, and loading is often most of what a step costs.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from caulk.flow.calls import is_instance
from caulk.flow.session import RUN
from caulk.flow.table import lookup
from caulk.libraries.torch import batches
from caulk.libraries.torch.weights import tensors_in
from caulk.lineage.rows import Rows

_HELD = "_caulk_batch"


def _twin(batch: Any) -> Any:
    """The same values in new objects, which the script may change and we may tag."""
    if is_instance(batch, "torch.Tensor"):
        return batch.detach()
    if type(batch) in (tuple, list):
        return type(batch)(map(_twin, batch))
    if type(batch) is dict:
        return {name: _twin(member) for name, member in batch.items()}
    if type(batch) in (str, int, float, bool, type(None)):
        return batch
    raise TypeError


def _can_repeat(iterator: Any, fed: Rows | None) -> bool:
    plan, sampler = batches._plan_for(iterator._index_sampler), iterator._index_sampler
    if fed is None or plan is None or plan.fields is None or plan.needs_tracing(slice(None)):
        return False
    # The last batch may be shorter, and workers have drawn some ahead.
    ahead = iterator._num_workers * (getattr(iterator, "_prefetch_factor", 0) or 0)
    if type(sampler).__name__ != "BatchSampler" or iterator._num_yielded + ahead + 2 > len(sampler):
        return False
    # The model got the last batch whole, so its values picked no rows.
    tagged = map(lookup, vars(iterator).get(_HELD, (None, ()))[1])
    return any(each and each.rows is fed for each in tagged)


def _repeating(original: Callable[[Any], Any], fed: Callable[[], Rows | None]) -> Any:
    @functools.wraps(original)
    def _next_data(self: Any) -> Any:
        rows = fed() if RUN.active else None
        if _can_repeat(self, rows):
            batches._feed(self).drawn.appendleft((next(self._sampler_iter), ""))
            kept = vars(self)[_HELD][0]
            batch = _twin(kept)
        else:
            batch = original(self)
            try:
                kept = _twin(batch) if rows else None
            except TypeError:
                kept = None
        vars(self)[_HELD] = kept, [] if kept is None else list(tensors_in(batch))
        return batch

    return _next_data


def install(fed: Callable[[], Rows | None]) -> None:
    """`fed` gives the rows of the model's last batch, while steps are only counted."""
    module = sys.modules.get("torch.utils.data.dataloader")
    for name in ("_SingleProcessDataLoaderIter", "_MultiProcessingDataLoaderIter"):
        if (owner := getattr(module, name, None)) and not hasattr(owner._next_data, "__wrapped__"):
            RUN.undo.append(functools.partial(setattr, owner, "_next_data", owner._next_data))
            owner._next_data = _repeating(owner._next_data, fed)
