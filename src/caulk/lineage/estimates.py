"""A score again, with an interval: on its untouched rows, or without the gain of a choice."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.data import uncertainty
from caulk.lineage.decisions import Decision
from caulk.lineage.ledger import Shown
from caulk.lineage.outcomes import Outcome, flattened
from caulk.lineage.rows import Rows
from caulk.lineage.scores import settle
from caulk.lineage.values import Score
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Estimate, Estimates

Form = Callable[[float], float]

_MOST_TERMS = 250
_FEWEST_FOLDS = 3
_MOST_CLASSES = 20


def _forms(pieces: Sequence[Outcome]) -> Iterator[Form]:
    """What people make of a mean before they print it."""
    for scale in (1, 100, -1, sum(each.count for each in pieces), len(pieces)):
        yield lambda mean, scale=scale: mean * scale  # type: ignore[misc]
        yield lambda mean, scale=scale: (1 - mean) * scale  # type: ignore[misc]
    yield lambda mean: math.sqrt(max(mean, 0))


def _mean(pieces: Sequence[Outcome]) -> float:
    return sum(each.value * each.count for each in pieces) / sum(each.count for each in pieces)


def _form_of(pieces: Sequence[Outcome], shown: float) -> Form | None:
    """The one that gives the very number that was shown, perhaps rounded."""
    digits = len(repr(shown).partition(".")[2])
    margin = 0.5001 * 10.0**-digits if digits + 2 * (shown > 1) >= 2 and shown % 1 else 1e-9
    means = (_mean(pieces), sum(each.value for each in pieces) / len(pieces)) if pieces else ()
    fitting = (
        form
        for form in _forms(pieces)
        for mean in means
        if math.isclose(form(mean), shown, rel_tol=1e-5, abs_tol=margin)
    )
    return next(fitting, None)


class _Part(NamedTuple):
    """The metric on some rows of one outcome. `variance` is that of `value`, if known."""

    value: float
    size: int
    variance: float | None
    freedom: float = math.inf
    is_share: bool = False
    is_skewed: bool = False


def _is_skewed(labels: Any, positions: Any) -> bool:
    """The classes of these rows are not in the proportions of all."""
    classes, codes = np.unique(labels.astype(str), return_inverse=True)
    if labels.size != len(labels) or len(classes) > _MOST_CLASSES:
        return False
    codes = codes.ravel()
    usual, now = (
        np.bincount(e, minlength=len(classes)) / len(e) for e in (codes, codes[positions])
    )
    return bool((abs(now - usual) > np.sqrt(9 * usual / len(positions)).clip(0.15)).any())


def _part(piece: Outcome, positions: Any) -> _Part | None:
    count, is_whole = len(positions), len(positions) == piece.count
    is_skewed = bool(piece.metric and not is_whole and _is_skewed(piece.metric.truth, positions))
    if piece.cells is not None:
        cells = piece.cells[positions]
        is_share = bool(((cells == 0) | (cells == 1)).all())
        variance = float(cells.var(ddof=1)) / count if count > 1 else None
        return _Part(float(cells.mean()), count, variance, count - 1, is_share, is_skewed)
    if piece.metric:
        value = piece.value if is_whole else piece.metric.on(positions)
        terms = uncertainty.pseudo_values(piece.metric.on, positions, value)
        variance = float(terms.var(ddof=1)) / len(terms) if count > 1 else math.nan
        known = variance if variance > 0 else None
        return _Part(value, count, known, len(terms) - 1, known is None and value == 1, is_skewed)
    # A share of the rows is known by being a whole number of them.
    hits = piece.value * count
    is_share = 0 <= piece.value <= 1 and abs(hits - round(hits)) < 2e-7 * count
    return _Part(piece.value, count, None, is_share=is_share) if is_whole else None


def _bounds(name: str, value: float) -> tuple[float, float]:
    if name.startswith(("r2", "d2", "explained")):
        return -math.inf, 1
    if name.startswith(("matthews", "cohen", "adjusted")):
        return -1, 1
    if name.endswith("_score") and not name.startswith("cross_val"):
        return 0, 1
    return (0, math.inf) if name and value > 0 else (-math.inf, math.inf)


def _interval(
    parts: Sequence[_Part], value: float, distinct: int, name: str
) -> tuple[float, float] | None:
    total = sum(part.size for part in parts)
    if all(part.is_share for part in parts):
        return uncertainty.of_share(min(max(value, 0), 1), min(distinct, total))
    if all(part.variance is not None for part in parts):
        variance = sum((part.variance or 0) * (part.size / total) ** 2 for part in parts)
        freedom = sum(part.freedom for part in parts)
    elif len(parts) >= _FEWEST_FOLDS:
        variance = float(np.var([part.value for part in parts], ddof=1)) / len(parts)
        freedom = len(parts) - 1
    else:
        return None
    # Repeated folds score the same rows again.
    variance *= max(total / distinct, 1)
    return uncertainty.around(value, variance, freedom, _bounds(name, value))


def _estimate(
    pieces: Sequence[Outcome], form: Form, rows: RowSet | None = None, value: float | None = None
) -> Estimate | None:
    """On `rows`, each of them once, or else on all. The interval is laid around `value`."""
    parts, seen, wanted = [], NO_ROWS, None if rows is None else rows.ids()
    for piece in pieces:
        if piece.rows is None:
            return None
        ids, positions = piece.rows.ids, np.arange(piece.count)
        if rows is not None and piece.rows.copies:
            positions = np.unique(ids, return_index=True)[1]
            positions = positions[np.isin(ids[positions], (rows - seen).ids())]
        elif rows is not None and not piece.rows.set.within(rows):
            positions = positions[np.isin(ids, wanted)] if piece.rows.set & rows else positions[:0]
        if len(positions):
            if (part := _part(piece, positions[np.argsort(ids[positions])])) is None:
                return None
            parts.append(part)
            seen |= RowSet.of(ids[positions])
    if value is None and parts:
        value = sum(part.value * part.size for part in parts) / sum(p.size for p in parts)
    if value is None or not math.isfinite(value) or not seen:
        return None
    ends = _interval(parts, value, seen.size, pieces[0].name)
    low, high = sorted(map(form, ends)) if ends else (None, None)
    return Estimate(form(value), low, high, seen.size, any(part.is_skewed for part in parts))


def _terms(pieces: Sequence[Outcome]) -> Any:
    """Figures whose mean is the score, each for the same rows in every rival."""
    if any(each.rows is None for each in pieces):
        return np.array([math.nan])
    order = np.argsort(np.concatenate([each.rows.ids for each in pieces if each.rows]))
    if all(each.cells is not None for each in pieces):
        cells = np.concatenate([each.cells for each in pieces])[order]
        block = np.arange(len(cells)) % _MOST_TERMS
        return np.bincount(block, cells) / len(cells) * min(len(cells), _MOST_TERMS)
    if len(pieces) == 1 and (metric := pieces[0].metric):
        return uncertainty.pseudo_values(metric.on, order, pieces[0].value)
    return np.array([each.value for each in pieces])


def _winner(
    rivals: Sequence[Sequence[Outcome]], own: Sequence[Outcome], shown: float
) -> tuple[Sequence[Outcome], int, Form] | None:
    """The rival that the shown score stands for, whether high or low wins, and its form."""
    ends = {1: max(rivals, key=_mean), -1: min(rivals, key=_mean)}
    for sign, rival in ends.items():
        if form := _form_of(rival, shown):
            return rival, sign, form
    # The winner was trained again, with other random draws.
    name = own[0].name if own and own[0].metric else None
    if name == rivals[0][0].name and (form := _form_of(own, shown)):
        sign = -1 if name.endswith(("error", "loss")) else 1
        return ends[sign], sign, form
    return None


def _corrected(score: Score, choices: Sequence[Decision], most_calls: int) -> Estimate | None:
    choice = max(choices, key=lambda each: len(each.values))
    # A choice among winners of other choices is more than its own rivals can tell.
    if score.value is None or any(each.values.keys() - choice.values.keys() for each in choices):
        return None
    if not score.rows.within(choice.rows) or any(not each.outcomes for each in choices):
        return None
    for by_version in choice.outcomes.values():
        rivals = [pieces for each in by_version.values() if (pieces := flattened(each))]
        rivals = [each for each in rivals if math.isfinite(_mean(each))]
        found = _winner(rivals, flattened(score.outcome), score.value) if rivals[1:] else None
        if found is None or len(by_version) < len(choice.values):
            continue
        winner, sign, form = found
        if not choice.same_rows and score.rows == choice.rows:
            return None
        if not choice.same_rows:
            return _estimate(winner, form, value=float(np.mean([*map(_mean, rivals)])))
        if winner[0].cells is None and winner[0].metric and not winner[1:]:
            if len(rivals) * uncertainty.BLOCKS > most_calls:
                return None
        terms = [_terms(each) for each in rivals]
        if len({len(each) for each in terms}) == 1 and len(terms[0]) >= _FEWEST_FOLDS:
            value = sign * uncertainty.after_choice(sign * np.array(terms))
            return _estimate(winner, form, value=value)
    return None


def _originals(pieces: Sequence[Outcome]) -> RowSet:
    """The scored rows that stand there themselves, and not only as a copy."""
    found = NO_ROWS
    for rows in (piece.rows for piece in pieces if piece.rows is not None):
        if (copies := rows.copies) is None:
            found |= rows.set
        else:
            repeats = copies.rows.positions(copies.block - copies.first)
            found |= RowSet.of(np.delete(rows.ids, repeats))
    return found


def of(score: Score, withheld: RowSet, copied: RowSet = NO_ROWS, *, is_thorough: bool) -> Estimates:
    """`copied` are the scored rows that have an equal row in training.

    In a replay, the `withheld` rows take the place of the untouched ones.
    """
    tally, shown = settle(score), score.value
    if shown is None or not math.isfinite(shown) or not tally.rows:
        return Estimates()
    pieces = flattened(score.outcome)
    if (form := _form_of(pieces, shown)) is None:
        scale = 100 if 1 < shown <= 100 and score.metric == "hand-written" else 1
        pieces = [Outcome(Rows(tally.rows.ids()), shown / scale)]
        form = lambda mean: mean * scale  # noqa: E731
    hits = {each: rows for each, rows in tally.hits.items() if each.counts}
    hits |= {each: each.rows & tally.rows for each in score.chosen_by if each.counts}
    touched = RowSet.union([tally.trained, copied, *hits.values()])
    choices = [each for each, rows in hits.items() if rows and isinstance(each, Decision)]
    rows = (withheld & tally.rows) - copied if withheld else tally.rows - touched
    is_whole = rows == tally.rows and not (
        withheld and any(e.rows and e.rows.copies for e in pieces)
    )
    with np.errstate(all="ignore"):
        untouched = _estimate(pieces, form, None if is_whole else rows)
        corrected = _corrected(score, choices, 10_000 if is_thorough else 600) if choices else None
    if untouched and is_whole:
        untouched = dataclasses.replace(untouched, value=shown)
    return Estimates(untouched, corrected, rows, _originals(pieces) if is_thorough else NO_ROWS)


def last_of_lines(shown: Sequence[Shown]) -> list[Shown]:
    """Those that a report may give as the value of their line."""
    ordered = sorted(shown, key=lambda each: (each.score.time, each.score.pooled))
    return list({(s.score.place, s.site, bool(s.score.chosen_by)): s for s in ordered}.values())
