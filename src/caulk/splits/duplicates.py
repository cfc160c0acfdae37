"""Rows with the same content."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from caulk.core.plaintext import plural
from caulk.core.report import Finding
from caulk.core.strict_json import EVIDENCE_CAP, capped
from caulk.data.chance import (
    SAMPLE_ROWS,
    columns_in,
    expected_matches,
    explains,
    match_rates,
)
from caulk.data.fingerprints import as_text, first_copies, row_fingerprints
from caulk.data.intervals import Array
from caulk.splits.rows import Rows
from caulk.splits.wording import listing, row_evidence, share


def fingerprint_rows(X: Any) -> frozenset[str]:
    """The fingerprints of the rows' content: the same in every process and every container."""
    return frozenset(as_text(row_fingerprints(X)))


def check_duplicates(
    X: Any, train_idx: Any = None, test_idx: Any = None
) -> tuple[dict[str, tuple[int, ...]], list[Finding]]:
    """`({fingerprint: rows}, findings)` for the rows of `X` that have the same content.

    Copies across the split are one error, unless chance explains them, and the other copies one
    warning. If only one side is given, the other is the remaining rows.
    """
    first, prints = first_copies(X)
    given = {"train_idx": train_idx, "test_idx": test_idx}
    given = {name: index for name, index in given.items() if index is not None}
    positions, doubts = Rows(n_rows=len(first), data=X).sides(**given)
    masks = {name: np.zeros(len(first), bool) for name in given}
    for mask, rows in zip(masks.values(), positions, strict=True):
        mask[rows] = True
    if len(masks) == 1:
        masks |= {name: ~mask for name in ("train_idx", "test_idx") if name not in masks}

    rows = np.flatnonzero(np.bincount(first, minlength=1)[first] > 1)
    if not len(rows):
        return {}, doubts
    rows = rows[np.argsort(first[rows], kind="stable")]
    heads = np.flatnonzero(rows == first[rows])
    sizes, flat = np.diff(heads, append=len(rows)), rows.tolist()
    sets = [tuple(flat[a:b]) for a, b in itertools.pairwise([*heads.tolist(), len(rows)])]
    groups: dict[str, tuple[int, ...]] = {}
    for key, members in zip(as_text(prints[rows[heads]]), sets, strict=True):
        # Different content under one fingerprint must not overwrite the other's entry.
        groups[f"{key}-{members[0]}" if key in groups else key] = members

    findings = []
    across = np.zeros(len(sets), bool)
    if masks:
        train, test = masks["train_idx"][rows], masks["test_idx"][rows]
        in_train, in_test, used = (
            np.add.reduceat(m, heads, dtype=np.intp) for m in (train, test, train | test)
        )
        across = (in_train > 0) & (in_test > 0) & (used > 1)
    if across.any():
        copied = np.sort(rows[test & np.repeat(across, sizes)])
        total = int(masks["test_idx"].sum())
        evidence = {"of": total, **row_evidence(copied), **_evidence(sets, across, True)}
        rates = match_rates(columns_in(X, slice(None, None, len(first) // SAMPLE_ROWS + 1)))
        expected = expected_matches(rates, total, int(masks["train_idx"].sum()))
        if by_chance := explains(len(copied), total, expected):
            evidence["expected_by_chance"] = round(expected, 1)
            evidence["notes"] = [
                f"the columns have so few values that chance gives about {expected:,.0f}"
            ]
        findings.append(
            Finding(
                "duplicate-rows",
                "warning" if by_chance else "error",
                f"{share(len(copied), total, 'test rows')} have the same content as a train row: "
                f"rows {_examples(sets, across)}",
                help="drop the copies before the split, or keep a row and its copies on one side",
                count=len(copied),
                evidence=evidence,
            )
        )
    if not across.all():
        count = int(sizes[~across].sum())
        findings.append(
            Finding(
                "duplicate-rows",
                "warning",
                f"{share(count, len(first), 'rows')} are copies of each other, in "
                f"{plural(int((~across).sum()), 'set')}"
                f"{' not crossing the split' if masks else ''}: rows {_examples(sets, ~across)}",
                help="drop the copies if they are unintended; another split could put them on "
                "different sides",
                count=count,
                evidence={"of": len(first), **_evidence(sets, ~across, False)},
            )
        )
    return groups, [*findings, *doubts]


def _examples(sets: list[tuple[int, ...]], chosen: Array) -> str:
    picked = np.flatnonzero(chosen)
    return listing((sets[at][:4] for at in picked), len(picked))


def _evidence(sets: list[tuple[int, ...]], chosen: Array, across: bool) -> dict[str, Any]:
    picked = np.flatnonzero(chosen)
    shown = [row_evidence(np.array(sets[at])) for at in picked[:EVIDENCE_CAP]]
    return {"straddles_split": across, **capped("sets", shown, total=len(picked))}
