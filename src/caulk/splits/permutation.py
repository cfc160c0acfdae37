"""Is a split less leaky than a random one of the same rows and sizes?"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.core.report import Finding
from caulk.core.strict_json import to_json
from caulk.data.intervals import Array, Spans
from caulk.splits.arguments import check_paradigm, generator, whole_number
from caulk.splits.audit import id_doubts
from caulk.splits.null import shared_groups
from caulk.splits.rows import Rows, distinct
from caulk.splits.wording import percent, share

_BATCH_CELLS = 1 << 18


@dataclass(frozen=True)
class PermutationResult:
    """`p_value` is P(null <= observed): small means less overlap than chance, not no overlap."""

    observed: float
    null_mean: float
    null_std: float
    p_value: float
    n_permutations: int
    null_distribution: tuple[float, ...] = field(default=(), repr=False)
    _: dataclasses.KW_ONLY
    percentile: float = 0.0
    """The share of random splits with strictly more overlap, from 0 to 100."""
    statistic: str = "overlap"
    leak: str | None = None
    """The overlap that this split does have, in words."""
    informative: bool = True
    """False if every random split gave just what this one did."""
    notes: tuple[str, ...] = ()

    def beats_chance(self, alpha: float = 0.05) -> bool:
        """Whether there is less overlap than in random splits. There may still be some."""
        return self.p_value < alpha

    def summary(self) -> str:
        state = f"This split leaks: {self.leak}." if self.leak else f"The {self.statistic} is 0."
        if self.informative:
            than = "less" if self.beats_chance() else "not measurably less"
            test = (
                f"That is {than} overlap than chance (p = {self.p_value:.3g}; "
                f"{plural(self.n_permutations, 'random split')} average {self.null_mean:.4g})"
                + (", which does not undo the leak." if self.leak and self.beats_chance() else ".")
            )
        else:
            test = (
                f"The test is uninformative: every random split has the same {self.statistic}, "
                f"{self.observed:.4g}."
            )
        return " ".join([state, test, *(f"Note: {note}." for note in self.notes)])

    def __str__(self) -> str:
        return self.summary()

    def to_dict(self) -> dict[str, Any]:
        meaning = "P(null <= observed); small means less overlap than in random splits"
        if not self.informative:
            meaning += "; uninformative here, because the null is constant"
        if self.leak:
            meaning += f"; whatever its value, this split leaks: {self.leak}"
        return {
            **{it.name: to_json(getattr(self, it.name)) for it in dataclasses.fields(self)},
            "p_value_meaning": meaning,
            "beats_chance_at_0.05": self.beats_chance(),
            "summary": self.summary(),
        }


def permutation_test_group_overlap(
    train_idx: Any,
    test_idx: Any,
    subject: Any,
    session: Any = None,
    paradigm: str | None = None,
    n_permutations: int = 999,
    seed: Any = None,
    keep_null: bool = True,
) -> PermutationResult:
    """Compare the number of shared subjects (sessions, under `cross-session`) with chance."""
    check_paradigm(paradigm)
    if paradigm == "within-session":
        raise InputError(
            "the within-session paradigm allows shared subjects and sessions, so there is no "
            "group overlap to test",
            hint="use permutation_test_temporal_overlap",
        )
    draws, rng = whole_number(n_permutations, "n_permutations", 1), generator(seed)
    data = Rows(subject=subject, session=session)
    data.require(paradigm or "cross-subject")
    ids = data.sessions if paradigm == "cross-session" else data.subject
    assert ids is not None
    train, test, doubts = _sides(data, train_idx, test_idx)
    sizes = [np.bincount(ids.codes[ids.known(rows)], minlength=len(ids)) for rows in (train, test)]
    observed = int(np.count_nonzero((sizes[0] > 0) & (sizes[1] > 0)))
    null = shared_groups(sizes[0] + sizes[1], len(train) + len(test), len(test), draws, rng)
    total = int(np.count_nonzero(sizes[0] + sizes[1]))
    leak = f"{share(observed, total, ids.name + 's')} are in both train and test"
    return _result(observed, null, f"number of shared {ids.name}s", leak, doubts, keep_null)


def permutation_test_temporal_overlap(
    train_idx: Any,
    test_idx: Any,
    sample_range: Any,
    recording: Any = None,
    n_permutations: int = 999,
    seed: Any = None,
    keep_null: bool = True,
    *,
    subject: Any = None,
    session: Any = None,
) -> PermutationResult:
    """Compare the share of test windows that overlap a train window with chance."""
    draws, rng = whole_number(n_permutations, "n_permutations", 1), generator(seed)
    data = Rows(sample_range=sample_range, recording=recording, subject=subject, session=session)
    if not data.windows:
        raise InputError("this test needs windows", hint="pass sample_range")
    train, test, doubts = _sides(data, train_idx, test_idx)
    if data.scope is not None:
        train, test = data.scope.known(train), data.scope.known(test)
        if not len(train) or not len(test):
            raise InputError(f"one side has no row with a {data.scope_name} id")
    rows = np.r_[train, test]
    scope = None if data.scope is None else data.scope.codes[rows]
    pool = Spans.of(data.windows.start[rows], data.windows.end[rows], scope)
    meets = pool.meeting_test(-data.windows.rounding)

    def rates(is_train: Array) -> Array:
        return np.asarray(np.count_nonzero(meets(is_train) & ~is_train, axis=1) / len(test))

    observed = float(rates(pool.rows[None] < len(train))[0])
    null, step = [], max(1, _BATCH_CELLS // len(rows))
    for start in range(0, draws, step):
        masks = np.ones((min(step, draws - start), len(rows)), bool)
        for mask in masks:
            mask[rng.choice(len(rows), len(test), replace=False, shuffle=False)] = False
        null.append(rates(masks))
    leak = f"{percent(observed)} of the test windows share samples with a train window"
    return _result(observed, np.concatenate(null), "window overlap rate", leak, doubts, keep_null)


def _sides(data: Rows, train_idx: Any, test_idx: Any) -> tuple[Array, Array, list[Finding]]:
    (train, test), doubts = data.sides(train_idx=train_idx, test_idx=test_idx)
    if not len(train) or not len(test):
        raise InputError(f"the {'test' if len(train) else 'train'} side is empty")
    return distinct(train), distinct(test), [*doubts, *id_doubts(data, [train, test])]


def _result(
    observed: float, null: Array, statistic: str, leak: str, doubts: Sequence[Finding], keep: bool
) -> PermutationResult:
    no_worse = int(np.count_nonzero(null <= observed))
    constant = bool((null == null[0]).all())
    return PermutationResult(
        observed=float(observed),
        null_mean=float(null[0] if constant else null.mean()),
        null_std=0.0 if constant else float(null.std()),
        # The split itself is one of the possible draws, so p is never 0.
        p_value=(no_worse + 1) / (len(null) + 1),
        n_permutations=len(null),
        null_distribution=tuple(null.astype(float).tolist()) if keep else (),
        percentile=100 * (len(null) - no_worse) / len(null),
        statistic=statistic,
        leak=leak if observed else None,
        informative=not (constant and null[0] == observed),
        notes=tuple(finding.message for finding in doubts),
    )
