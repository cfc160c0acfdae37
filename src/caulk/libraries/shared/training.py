"""What the libraries that run a whole training loop in one call have in common."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from caulk.flow import containers, copies, files, models, reducing, sources, unread
from caulk.flow.calls import is_instance
from caulk.flow.kinds import number_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared.handlers import run_plain
from caulk.libraries.torch import loading, ranks
from caulk.libraries.torch.weights import learned_by, parts_of
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import NOTHING, Learned, merge_all, merged, spread, upstream
from caulk.lineage.rows import Rows
from caulk.lineage.scores import settle
from caulk.lineage.values import (
    MOST_SCORES,
    PREDICTION,
    Ancestry,
    Lineage,
    Predictor,
    Score,
    learning,
    new_column,
)
from caulk.record.rows import RowSet

_CLOCK_SLACK = 2.0
"""Seconds by which a file's time may lag the clock, on file systems that round it."""


def begin(op: Op) -> None:
    """A training loop is about to run, and may write checkpoints."""
    run_plain(op)
    op.before = time.time() - _CLOCK_SLACK


def written(op: Op, pattern: str) -> list[str]:
    """The files that match `pattern` and were written since the call began."""
    return [path for path in glob.glob(pattern) if os.stat(path).st_mtime >= op.before]


def rows_of(op: Op, data: Any) -> Lineage | None:
    """The rows of a loader or of a data set that can be indexed, where they are known."""
    known = op.lineage(data)
    if known is not None and known.many_rows and type(known.detail) is models.Dataset:
        return known
    if is_instance(data, "torch.DataLoader"):
        # A library made it, out of our sight.
        takes_all = is_instance(data.sampler, "torch.SequentialSampler", "torch.RandomSampler")
        data = data.dataset if takes_all and data.batch_size is not None else None
    cls = type(data)
    if hasattr(cls, "__len__") and hasattr(cls, "__getitem__"):
        return loading.dataset_lineage(data, op.site)
    return None


def truth_of(data: Lineage | None) -> Lineage | None:
    if data is None:
        return None
    held = data.detail.labels if type(data.detail) is models.Dataset else None
    return held or data.bare(ancestry=new_column(Ancestry(data.learned)))


def measured(op: Op, metric: str, predicted: Lineage, truth: Lineage | None, value: Any) -> Score:
    RUN.events += 1
    score = Score(op.place, metric, [reducing.part_of(predicted, truth)])
    score.value = number_of(value)
    return score


def holding(score: Score) -> Lineage:
    return Lineage(Ancestry(scores=(score,)))


def tag_log(op: Op, score: Score, values: Iterable[Any], steering: Learned, *, shown: bool) -> None:
    """A figure for each epoch: rivals, of which the last is the finished model's.

    Where they steered the training they are not fit to quote. A progress log is no claim, though,
    so it draws a warning at most.
    """
    score = score.chosen(decisions_in(steering))
    if shown:
        show(op, score, plotted=True)
    settle(score)  # Judged once, for all the copies
    for age, value in enumerate(reversed([*values][-MOST_SCORES:])):
        each = score.but(
            value=number_of(value), version=hash((score.version, age)) if age else score.version
        )
        put(value, holding(each))


def tag_best(owner: Any, name: str, score: Score, choice: Learned) -> None:
    """The attribute in which a callback keeps the best figure that it has seen."""
    value = vars(owner).get(name)
    if (number := number_of(value)) is not None:
        best = decided(holding(score.but(value=number, version=clock())), choice)
        containers.set_slot(owner, name, value, best)


def tag_figures(
    op: Op, figures: Mapping[str, Any], score: Callable[[str, Any], Score], *, shown: bool
) -> None:
    for name, value in figures.items():
        if number_of(value) is not None:
            made = RUN.ledger.compute(score(name, value))
            put(value, holding(made))
            if shown:
                show(op, made)


def show(op: Op, score: Score, *, plotted: bool = False) -> None:
    RUN.ledger.show(score, op.site, plotted)
    if RUN.on_show:
        RUN.on_show(score)


def taint(module: Any, learned: Learned) -> None:
    for weights in parts_of(module).weights:
        weights.taint(learned)


def _of_other_ranks(op: Op, data: Sequence[Lineage | None]) -> tuple[list[Lineage], Learned]:
    """A trainer shares the gradients, so each rank's network learns from the data of all."""
    if (group := ranks.of_group()) is None:
        return [], NOTHING
    number = group.trainings.setdefault(op.began, len(group.trainings))
    own = [each.bare() if each else Lineage() for each in data or [None]]
    posts = group.swap(f"training-{number}", own, wait=op.finished)
    found = [each for post in posts for each in post or ()]
    used = RowSet.union(each.rows.set for each in found if each.rows)
    unheard = ranks.unheard(op.site, "gradients") if op.finished and not all(posts) else NOTHING
    return found, merged(unheard, ranks.in_our_data(used, op.place))


def train(op: Op, module: Any, data: Sequence[Lineage | None], settings: Sequence[Any]) -> None:
    """A PyTorch module went on learning, from the rows of `data`."""
    RUN.events += 1
    learned = merged(models.settings_in(op, [module, *settings]), op.control)
    others, doubt = _of_other_ranks(op, data)
    learned = merged(learned, doubt)
    for each in [*others, *(data or [None])]:
        if each is None or each.rows is None:
            what = f"the data that {type(module).__name__} was trained on"
            learned = merged(learned, sources.unknown_step(op.site, what))
            continue
        learned = merged(learned, upstream(spread(each.learned, each.rows)))
        learned = merged(learned, unread.brought_in(op, parts_of(module).read_by_forward(), each))
        for weights in parts_of(module, fresh=True).weights:
            weights.grow("fit", "fit", op.place, type(module).__name__, each.rows)
            weights.version = clock()
    taint(module, learned)


def predicted(op: Op, module: Any, data: Lineage | None) -> Lineage:
    """What a PyTorch module makes of the rows of `data`."""
    RUN.events += 1
    weights, own = parts_of(module, fresh=True).weights, op.lineage(module)
    parts = [learned_by(module), own.learned if own else NOTHING]
    if not any("fit" in each.stages for each in weights):
        parts.append(sources.unseen_model(op.site))
    if data is None or data.rows is None:
        parts.append(sources.unknown_step(op.site, "a data set whose rows could not be followed"))
    else:
        parts.append(upstream(data.learned))
    version = hash((None, *(each.version for each in weights)))
    predictor = Predictor(version, models.features_of(data) if data else {}, weights)
    return Lineage(
        Ancestry(merge_all(parts), PREDICTION, predictor=predictor),
        rows=data.rows if data else None,
    )


def save(op: Op, path: Any, module: Any, choice: Learned = NOTHING) -> None:
    """A checkpoint. A choice that went into it only counts once it is loaded."""
    if path and (key := files.key_of(path)):
        own = op.lineage(module)
        parts = [learned_by(module), own.learned if own else NOTHING, choice]
        snapshot = copies.Snapshot(learning(merge_all(parts)), {})
        copies.record(key, copies.Saved(snapshot, op.control, lambda: None))


def load(op: Op, path: Any, module: Any) -> None:
    saved, learned = copies.saved_for(op, path)
    held = saved.snapshot.lineage if saved else None
    for weights in parts_of(module, fresh=True).weights:
        weights.load(merged(held.learned if held else NOTHING, learned))


def own_score(op: Op, value: Any) -> Score | None:
    """The score that a callback of the user's has computed, and put among the library's figures."""
    scores = lineage.ancestry.scores if (lineage := lookup(value)) else ()
    return next((each for each in scores[-1:] if each.place.site is not op.site), None)


def rows_behind(score: Score) -> Lineage:
    return Lineage(rows=Rows(score.rows.ids()) if score.rows else None)
