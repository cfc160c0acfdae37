"""Columns whose values tie rows together across the split, such as a patient's id."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caulk.core.findings import Finding
from caulk.scan.columns import Array, as_codes, is_text, is_whole
from caulk.scan.split import FEWEST_ROWS, Split, is_name
from caulk.scan.standin import FOLDS, MOST_ROWS, Outcome, StandIn, certainty, figures, mean_of

_FEWEST_GROUPS = 10
_FEWEST_IDS = 30
_LEAST_SHARED = 0.2
_LEAST_LIKENESS = 0.03
_LEAST_RECOGNISED = 0.05
_MOSTLY_RECOGNISED = 0.4
_LEAST_DROP = 0.05
_LEAST_CERTAINTY = 3
_NEARLY = 0.7
_MOST_TRIED = 3
_MOST_PARTS = 8
_MOST_DEALS = 4
_SEPARATOR = re.compile(r"[/\\_.-]")


class Grouping(NamedTuple):
    """One way to put the rows in groups: by a column, or by a part of its text."""

    column: str
    title: str
    cut: Callable[[Array], Array]
    codes: Array
    """Of the sampled training rows. A row without a value is a group by itself."""
    levels: int
    repeated: float
    """The share of training rows that are not alone in their group."""
    shared: float
    """The share of test rows whose group has a training row."""
    filled: float = 1
    """The share of rows that have a value."""

    @property
    def is_kept_apart(self) -> bool:
        return self.repeated > 0.5 and self.shared < 0.1 * self.repeated


def _part(at: int, *, with_earlier: bool) -> Callable[[Array], Array]:
    def cut(values: Array) -> Array:
        pieces = (_SEPARATOR.split(text) for text in values.tolist())
        first = None if with_earlier else at
        return np.array(["/".join(each[first : at + 1]) for each in pieces], object)

    return cut


def _cuts(name: str, values: Array) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    if is_text(values) or is_whole(values):
        yield name, np.asarray
    if not is_name(values):
        return
    first = [text for text in values[:: len(values) // 50 + 1] if text]
    if all(" " not in text or "/" in text or "\\" in text for text in first):
        pieces = zip(*map(_SEPARATOR.split, first), strict=False)
        varied = [at for at, each in enumerate(pieces) if len(set(each)) > 1][:_MOST_PARTS]
        for at in varied:
            yield f"part {at + 1} of {name}", _part(at, with_earlier=False)
            if at != varied[0]:
                yield f"parts 1 to {at + 1} of {name}", _part(at, with_earlier=True)


def groupings(split: Split, names: Sequence[str]) -> Iterator[Grouping]:
    count = len(split.sample)
    for name in names:
        values = split.sampled(name)
        for title, cut in _cuts(name, values):
            codes = as_codes(cut(values))
            # Placeholders such as 0 and "unknown" are no group.
            is_common = np.bincount(codes + 1)[codes + 1] > 0.3 * len(codes)
            is_blank = is_common | (codes < 0)
            levels = len(np.unique(codes[:count][~is_blank[:count]]))
            if levels < _FEWEST_GROUPS:
                continue
            codes = np.where(is_blank, codes.max() + 1 + np.arange(len(codes)), codes)
            sizes = np.bincount(codes[:count], minlength=codes.max() + 1)
            repeated, shared = (sizes[codes[:count]] > 1).mean(), (sizes[codes[count:]] > 0).mean()
            shares = map(float, (repeated, shared, 1 - is_blank.mean()))
            yield Grouping(name, title, cut, codes[:count], levels, *shares)


def _likeness(stand_in: StandIn, codes: Array, rows: Array) -> float:
    """How much more alike two labels are within a group than at large, at a cautious guess."""
    rows = np.random.default_rng(0).permutation(rows)
    order = rows[np.argsort(codes[rows], kind="stable")]
    is_pair = codes[order[1:]] == codes[order[:-1]]
    gaps = stand_in.gaps(order[1:][is_pair], order[:-1][is_pair]) / (stand_in.spread(rows) or 1)
    if len(gaps) < FEWEST_ROWS / 3:
        return 0.0
    return float(1 - gaps.mean() - gaps.std() / np.sqrt(len(gaps)))


def _promise(split: Split, grouping: Grouping, rows: Array) -> float:
    """A quick guess at how much the groups matter. They cannot, unless the features show them."""
    codes, look_alikes = grouping.codes, split.stand_in.look_alikes
    by_each, by_all = look_alikes.by_each(codes), look_alikes.by_all(codes)
    if max(by_all, by_each.max()) < _LEAST_RECOGNISED:
        return 0.0
    likeness = _likeness(split.stand_in, codes, rows) * _share_of_ties(split, grouping)
    if likeness >= _LEAST_LIKENESS or by_all < _MOSTLY_RECOGNISED:
        return likeness
    # Each speaker says every word, so the labels of a group need not be alike.
    if grouping.column in split.inputs:
        by_all = look_alikes.by_all(codes, without=by_each > _MOSTLY_RECOGNISED)
    return _LEAST_LIKENESS * (by_all >= _MOSTLY_RECOGNISED)


def _share_of_ties(split: Split, grouping: Grouping) -> float:
    """A sample parts rows from their groups, so it cannot show how many have company."""
    return grouping.repeated if len(split.sample) == len(split.train) else grouping.filled


def is_within(inner: Array, outer: Array) -> bool:
    """Whether rows with equal codes in `inner` nearly always have equal ones in `outer`."""
    order = np.argsort(inner, kind="stable")
    is_pair = np.diff(inner[order]) == 0
    return bool((np.diff(outer[order]) != 0)[is_pair].sum() <= 0.01 * is_pair.sum())


def _is_category(grouping: Grouping) -> bool:
    """It has so few values that a model may fairly know each by name."""
    return bool(grouping.levels < max(_FEWEST_IDS, 2 * np.sqrt(len(grouping.codes))))


def _is_measurement(split: Split, name: str) -> bool:
    """Ids are dealt out evenly over their range, and measurements crowd in a part of it."""
    values = split.trained(name)
    if is_text(values) or name not in split.inputs:
        return False
    values = np.sort(values[np.isfinite(values)])
    distinct, span = np.unique(values), values[-1] - values[0]
    # Ids that leave few numbers out may well be in the order of how often they occur.
    views = [distinct] if 2 * len(distinct) > span else [distinct, values]
    crowding = (np.abs((each - each[0]) / span - np.linspace(0, 1, len(each))) for each in views)
    return any(each.max() > 0.25 for each in crowding)


def _was_collected_by(codes: Array) -> bool:
    """The rows of a few subjects come in blocks, or in like numbers. A category's do neither."""
    sizes = np.bincount(codes)
    sizes = sizes[sizes > 1]
    is_in_blocks = (np.diff(codes) != 0).sum() < 3 * len(np.unique(codes))
    return bool(is_in_blocks or sizes.std() < 0.5 * sizes.mean())


def _may_be_shared(split: Split, grouping: Grouping) -> bool:
    if grouping.repeated < 0.05 or grouping.shared < _LEAST_SHARED * min(2 * grouping.repeated, 1):
        return False
    if grouping.levels < _FEWEST_IDS and not _was_collected_by(grouping.codes):
        return False
    stand_in = split.stand_in
    if stand_in.classes and grouping.levels <= 1.5 * stand_in.levels:
        # It may be the label under another name, such as the folder of each class.
        return not is_within(grouping.codes, stand_in.y)
    return not _is_measurement(split, grouping.column)


def _encodings(split: Split, grouping: Grouping, rows: Array) -> Array:
    """Which features only spell the column out: as a code, or as one column for each value."""
    values = as_codes(grouping.cut(split.trained(grouping.column)))[rows]
    order = np.argsort(values, kind="stable")
    features, is_new = np.nan_to_num(split.features[rows[order]]), np.diff(values[order]) != 0
    is_constant = ~(features[1:] != features[:-1])[~is_new].any(axis=0)
    by_group = features[np.r_[True, is_new]]
    for at in np.flatnonzero(is_constant):
        sizes = np.unique(by_group[:, at], return_counts=True)[1]
        is_code = len(sizes) == len(by_group) and (
            grouping.column in split.inputs or np.ptp(by_group[:, at]) <= len(sizes)
        )
        is_constant[at] = is_code or (len(sizes) == 2 and sizes.min() == 1)
    return np.asarray(is_constant)


def _whole_groups(codes: Array, rows: Array) -> Array:
    """At most `MOST_ROWS` of `rows`, in groups that are thinned only if they are large."""
    if len(rows) <= MOST_ROWS:
        return rows
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)
    turn = rng.permutation(codes.max() + 1)[codes[rows]]
    rows, turn = rows[np.argsort(turn, kind="stable")], np.sort(turn)
    most = max(30, MOST_ROWS // len(np.unique(turn)) + 1)
    is_early = np.arange(len(rows)) - np.searchsorted(turn, turn) < most
    return np.sort(rows[is_early][:MOST_ROWS])


class Effect(NamedTuple):
    grouping: Grouping
    skill: float
    """The share of the label's variance that the stand-in explains on a random split."""
    drop: float
    as_split: Outcome
    held_out: Outcome


def effect_of(
    split: Split, grouping: Grouping, rows: Array, units: Array | None = None
) -> Effect | None:
    """What holding out whole groups costs, if that is clear. `units` are never parted."""
    stand_in, codes, weight = split.stand_in, grouping.codes, 1.0
    if grouping.repeated < 0.5 and len(rows) > MOST_ROWS and len(split.sample) < len(split.train):
        # Sampling has parted most rows from their groups.
        rows, weight = rows[np.bincount(codes)[codes[rows]] > 1], grouping.filled
    if len(rows := _whole_groups(codes, rows)) < FEWEST_ROWS / 2:
        return None
    is_category = grouping.column in split.columns and _is_category(grouping)
    without = _encodings(split, grouping, rows) if is_category else None
    spread = stand_in.spread(rows) or 1
    # With few groups, those that are left are a poor sample, whatever the model has learned.
    least = _LEAST_DROP + 1 / grouping.levels
    # In small groups, the folds part more rows from all their company than the real split does.
    company = np.bincount(codes[rows])[codes[rows]] - 1
    least *= np.clip((1 - (1 / FOLDS) ** company).mean() / grouping.shared, 0.7, 1)
    # On few rows, the stand-in's own noise makes gaps of this size.
    least = max(least / weight, 1.2 / np.sqrt(len(rows)))
    mixed, apart = [], []
    # A close result may be the luck of the folds, so it is averaged over several deals.
    for seed in range(min(3 * MOST_ROWS // (2 * len(rows)), _MOST_DEALS)):
        mixed.append(stand_in.validate(rows, rows if units is None else units[rows], without, seed))
        as_split = mean_of(mixed)
        if (skill := float(1 - as_split.losses.mean() / spread)) < least:
            return None
        apart.append(stand_in.validate(rows, codes[rows], without, seed))
        held_out = mean_of(apart)
        drop = float((held_out.losses - as_split.losses).mean() / spread)
        sureness = certainty(as_split, held_out, codes[rows])
        if drop < least / 2 or (drop >= least and sureness > 2 * _LEAST_CERTAINTY):
            break
    is_clear = drop >= least and sureness >= _LEAST_CERTAINTY
    return Effect(grouping, skill, drop, as_split, held_out) if is_clear else None


def strongest(split: Split, found: Sequence[Grouping], rows: Array) -> Effect | None:
    """The grouping that the score owes most to, if it owes much to any."""
    units: Array | None = None
    if apart := [each for each in found if each.is_kept_apart]:
        # The user has chosen what must be new. Only a group of such groups can still be shared.
        units = chosen = min(apart, key=lambda each: each.levels).codes
        found = [each for each in found if is_within(chosen, each.codes)]
    ranked = [(_promise(split, each, rows), each) for each in found if _may_be_shared(split, each)]
    ranked.sort(key=lambda pair: (_is_category(pair[1]), -pair[0]))
    tried: list[Grouping] = []
    for likeness, each in ranked:
        is_new = not any(
            is_within(each.codes, other.codes) and is_within(other.codes, each.codes)
            for other in tried
        )
        if likeness >= _LEAST_LIKENESS and is_new and len(tried) < _MOST_TRIED:
            tried.append(each)
    effects: list[Effect] = []
    for each in tried:
        effects += filter(None, [effect_of(split, each, rows, units)])
        if any(effect.drop >= _NEARLY * effect.skill for effect in effects):
            # No other grouping could cost much more.
            break
    most = max((effect.drop for effect in effects), default=0)
    return next((effect for effect in effects if effect.drop >= _NEARLY * most), None)


def finding(split: Split, effect: Effect) -> Finding:
    grouping, metric = effect.grouping, split.stand_in.metric
    values = grouping.cut(split.read(grouping.column, np.concatenate([split.train, split.test])))
    trained, tested = np.split(as_codes(values), [len(split.train)])
    shared = tested[np.isin(tested, trained[trained >= 0])]
    note = "{} on a random split, and {} with whole groups held out"
    return Finding(
        "shared-group",
        "warning",
        f"{len(shared):,} of the {len(tested):,} test rows share their {grouping.title} with "
        f"training rows ({len(np.unique(shared)):,} values)",
        f"if the model is meant for new values of {grouping.title}, split by it, with "
        "GroupShuffleSplit or GroupKFold",
        evidence={
            "column": grouping.column,
            "rows": len(shared),
            "of": len(tested),
            **figures(metric, effect.as_split, effect.held_out, note),
        },
    )
