"""Build splits that pass the audit."""

from __future__ import annotations

import dataclasses
import hashlib
import heapq
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from caulk.core.errors import InputError, require
from caulk.core.report import Finding
from caulk.data.fingerprints import VERSION, row_fingerprints
from caulk.data.intervals import Array
from caulk.splits.arguments import check_paradigm, generator, needed_ids, whole_number
from caulk.splits.audit import check_demands, id_doubts
from caulk.splits.balance import nearest_groups
from caulk.splits.checks import Demands
from caulk.splits.columns import row_count
from caulk.splits.rows import Rows

_LEAST_OF_ITS_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class WindowedPartition:
    """A split. Rows on neither side were dropped for lying too near a test window."""

    train_idx: Array
    test_idx: Array
    paradigm: str
    fingerprint: str = ""
    """A digest of the test rows' subjects, sessions, recordings and windows."""
    _: dataclasses.KW_ONLY
    warnings: tuple[Finding, ...] = ()
    """What an audit would warn of, such as ids that differ only by case."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, WindowedPartition)
            and (self.paradigm, self.fingerprint) == (other.paradigm, other.fingerprint)
            and np.array_equal(self.train_idx, other.train_idx)
            and np.array_equal(self.test_idx, other.test_idx)
        )

    def __hash__(self) -> int:
        return hash((self.paradigm, self.fingerprint))


def split_windowed(
    subject: Any,
    session: Any = None,
    sample_range: Any = None,
    recording: Any = None,
    paradigm: str = "cross-subject",
    test_frac: float = 0.2,
    seed: Any = None,
    *,
    gap: Any = None,
) -> WindowedPartition:
    """Hold out whole subjects, whole sessions, or the end of each recording.

    Whole groups come as near to `test_frac` as they can, and `seed` picks among equally near
    choices. Under `cross-session` every test subject keeps a training session. Training windows
    that overlap a test window, or lie within `gap` of one, are dropped. It is an error if a side
    would get less than a quarter of its share.
    """
    check_paradigm(paradigm, optional=False)
    if not isinstance(test_frac, numbers.Real) or not 0 < float(test_frac) < 1:
        raise InputError(
            f"test_frac must be between 0 and 1, not {test_frac!r}", hint="20% is written 0.2"
        )
    rng = generator(seed)
    data = _read(subject, session, sample_range, recording, paradigm, gap)
    assert data.length is not None
    if paradigm == "within-session":
        is_test = _last_windows(data, float(test_frac), gap)
    else:
        codes, sizes, family = _groups(data, paradigm)
        able = np.flatnonzero(np.bincount(family)[family] > 1)
        chosen = np.zeros(len(sizes), bool)
        chosen[able] = nearest_groups(sizes[able], family[able], test_frac * data.length, rng)
        is_test = chosen[codes]
    train, test = _sides(data, is_test, gap, paradigm)
    _check_shares(len(train), len(test), data.length, float(test_frac), paradigm)
    doubts = tuple(id_doubts(data, [train, test]))
    return WindowedPartition(train, test, paradigm, _digest(data, test), warnings=doubts)


class WindowedKFold:
    """A scikit-learn splitter whose folds are whole subjects, whole sessions or blocks of time.

    The arguments are those of `split_windowed`; without `subject`, the `groups` given to `split`
    are the subjects. Each row is tested once, except that under `cross-session` subjects with one
    session only train. Folds are the same on every call; `seed` shuffles which groups go together.
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        subject: Any = None,
        session: Any = None,
        sample_range: Any = None,
        recording: Any = None,
        paradigm: str = "cross-subject",
        gap: Any = None,
        seed: int | None = None,
    ) -> None:
        check_paradigm(paradigm, optional=False)
        self.n_splits = whole_number(n_splits, "n_splits", 2)
        self.subject, self.session = subject, session
        self.sample_range, self.recording = sample_range, recording
        self.paradigm, self.gap = paradigm, gap
        self.seed = None if seed is None else whole_number(seed, "seed", 0)

    def __repr__(self) -> str:
        return f"WindowedKFold({self.n_splits}, paradigm={self.paradigm!r}, gap={self.gap!r})"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def get_metadata_routing(self) -> Any:
        routing = require("sklearn.utils.metadata_routing", "routing", package="scikit-learn")
        request = routing.MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield `(train, test)` positions for each fold."""
        subject = groups if self.subject is None else self.subject
        data = _read(
            subject, self.session, self.sample_range, self.recording, self.paradigm, self.gap
        )
        if X is not None and row_count(X) != data.length:
            raise InputError(
                f"X has {row_count(X):,} rows, and the splitter describes {data.length:,}",
                hint="in a nested search, make a splitter from each outer fold's training rows",
            )
        folds = self._blocks(data) if self.paradigm == "within-session" else self._deal(data)
        for fold in range(self.n_splits):
            yield _sides(data, folds == fold, self.gap, self.paradigm)

    def _blocks(self, data: Rows) -> Array:
        rows, place, size = _in_time_order(data)
        folds = np.empty(len(rows), np.int64)
        folds[rows] = place * self.n_splits // size
        return folds

    def _deal(self, data: Rows) -> Array:
        codes, sizes, family = _groups(data, self.paradigm)
        able = np.flatnonzero(np.bincount(family)[family] > 1)
        if len(able) < self.n_splits:
            noun = self.paradigm.removeprefix("cross-")
            raise InputError(
                f"n_splits is {self.n_splits}, and only {len(able)} {noun}s can be held out"
            )
        if self.seed is None:
            able = able[np.argsort(-sizes[able], kind="stable")]
        else:
            able = generator(self.seed).permutation(able)
        loads = [(0, fold) for fold in range(self.n_splits)]
        folds = np.full(len(sizes), -1)
        first_fold: dict[int, int] = {}
        for group, size, owner in zip(
            able, sizes[able].tolist(), family[able].tolist(), strict=True
        ):
            load, fold = heapq.heappop(loads)
            # A family's second group goes elsewhere than its first, so it always has one to train.
            if first_fold.get(owner) == fold:
                load, fold = heapq.heapreplace(loads, (load, fold))
            first_fold[owner] = -1 if owner in first_fold else fold
            folds[group] = fold
            heapq.heappush(loads, (load + size, fold))
        return folds[codes]


def _read(subject: Any, session: Any, ranges: Any, recording: Any, paradigm: str, gap: Any) -> Rows:
    data = Rows(subject=subject, session=session, sample_range=ranges, recording=recording)
    check_demands(data, Demands(paradigm, gap=gap))
    if paradigm == "within-session" and not data.windows:
        raise InputError("the within-session paradigm needs windows", hint="pass sample_range")
    if not data.length:
        raise InputError("there are no rows to split")
    needed = [getattr(data, name) for name in needed_ids(paradigm)]
    clocks = [data.subject, data.session] if data.recording is None else [data.recording]
    for ids in (*needed, *(clocks if data.windows else ())):
        if ids is not None and ids.has_missing:
            raise InputError(
                f"row {int(ids.codes.argmin())} has no {ids.name} id, so no side is safe for it",
                hint="fill the ids in, or leave those rows out",
            )
    return data


def _groups(data: Rows, paradigm: str) -> tuple[Array, Array, Array]:
    """Each row's group; and each group's size and family, which must keep a training group."""
    ids = data.sessions if paradigm == "cross-session" else data.subject
    assert ids is not None
    assert data.subject is not None
    # Ids that differ only in spelling may be one group, so they stay on one side.
    codes = ids.merged[ids.codes]
    family = np.zeros(codes.max() + 1, np.int64)
    if paradigm == "cross-session":
        family[codes] = data.subject.codes
    if np.bincount(family).max() < 2:
        needs = "a subject with two sessions" if paradigm == "cross-session" else "two subjects"
        raise InputError(
            f"a {paradigm} split needs at least {needs}", hint="use the within-session paradigm"
        )
    return codes, np.bincount(codes), family


def _in_time_order(data: Rows) -> tuple[Array, Array, Array]:
    """The rows by recording and start; each one's place in its recording, and that one's size."""
    spans = data.spans(np.arange(data.length or 0))
    sizes = np.diff(spans.heads, append=len(spans))
    return (
        spans.rows,
        np.arange(len(spans)) - np.repeat(spans.heads, sizes),
        np.repeat(sizes, sizes),
    )


def _last_windows(data: Rows, test_frac: float, gap: Any) -> Array:
    rows, place, size = _in_time_order(data)
    is_test = np.empty(len(rows), bool)
    is_test[rows] = place >= size - np.clip(np.rint(size * test_frac), 1, np.maximum(size - 1, 1))
    if data.scope is not None:
        # A recording too short to cut has nothing to be tested against, so all of it trains.
        is_test &= data.scope.present(_purged(data, is_test, gap))[data.scope.codes]
    return is_test


def _purged(data: Rows, is_test: Array, gap: Any) -> Array:
    train = np.flatnonzero(~is_test)
    if not data.windows:
        return train
    spans = data.spans(train)
    near = spans.meets(data.spans(np.flatnonzero(is_test)), data.windows.margin(gap))
    return np.sort(spans.rows[~near])


def _sides(data: Rows, is_test: Array, gap: Any, paradigm: str) -> tuple[Array, Array]:
    train, test = _purged(data, is_test, gap), np.flatnonzero(is_test)
    if paradigm == "cross-session" and data.subject is not None:
        test = test[data.subject.present(train)[data.subject.codes[test]]]
    if not len(train) or not len(test):
        raise InputError(
            "there are too few windows to leave both a training and a test side, once the "
            "training windows that overlap the test side or its gap are dropped",
            hint="use longer recordings, shorter windows, or a smaller test share or gap",
        )
    return train, test


def _check_shares(train: int, test: int, rows: int, test_frac: float, paradigm: str) -> None:
    if min(train / (1 - test_frac), test / test_frac) >= _LEAST_OF_ITS_SHARE * rows:
        return
    cause = "the recordings are too short for their windows and the gap"
    hint = "use shorter windows, a smaller gap or another test_frac"
    if paradigm != "within-session" and train + test > rows / 2:
        cause = f"the {paradigm.removeprefix('cross-')}s are too few or too unequal in size"
        hint = "choose a test_frac that whole groups can reach, or the within-session paradigm"
    raise InputError(
        f"test_frac={test_frac:g} cannot be met: {cause}, and the nearest split trains on "
        f"{train:,} and tests on {test:,} of the {rows:,} rows",
        hint,
    )


def _digest(data: Rows, test: Array) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for ids in data.levels:
        # A missing id has the code -1, which picks the appended 0.
        prints = np.r_[row_fingerprints(ids.labels), np.uint64(0)]
        digest.update(ids.name.encode() + prints[ids.codes[test]].astype("<u8").tobytes())
    for bound in (data.windows.start, data.windows.end) if data.windows else ():
        digest.update(row_fingerprints(bound[test]).astype("<u8").tobytes())
    return f"v{VERSION}-{digest.hexdigest()}"
