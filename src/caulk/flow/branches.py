"""Branches: the decisions that they open, and what passes to the code under them."""

from __future__ import annotations

from typing import Any

from caulk.core.lazy import np
from caulk.flow import algebra, containers, folders, lookups, outcomes, reducing, sources
from caulk.flow.kinds import CONTAINERS, is_a, is_number, is_scalar, number_of, shape_of
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.lineage.decisions import Decision, decided, decisions_in
from caulk.lineage.influences import MISSING, NOTHING, Column, Learned, merged, only
from caulk.lineage.rows import NOVELTY
from caulk.lineage.scores import HAND_WRITTEN, pooled
from caulk.lineage.sites import Site
from caulk.lineage.values import ERROR, ONE_ROW, Ancestry, Lineage, Score, learning, new_column


def control(site: Site, *, inherited: bool = True) -> Learned:
    """The decisions under which `site` runs: its own branches', and those of its callers."""
    learned = NOTHING
    for guard in site.guards:
        if guard.open is not None and guard.open.rows is None:
            learned = merged(learned, decisions_in(guard.open.learned))
    if inherited and RUN.thread.stack and (stack := RUN.stack()):
        learned = merged(learned, stack[-1].control)
    return learned


def condition(site: Site) -> Lineage | None:
    """The row that the branches around `site` are testing, if they test one."""
    tests = [(None, g.open) for g in site.guards if g.open is not None and g.open.axis == ONE_ROW]
    if len(tests) > 1:
        return algebra.combine("and_", tests[::-1], None, site)
    return tests[0][1] if tests else None


def _steered(cell: Lineage, site: Site) -> Lineage:
    """`a + 1 if label else a` is made of the label too, as it would be by `np.where`."""
    for test in (guard.open for guard in site.guards if guard.name == "choice"):
        if test is None or test.axis != ONE_ROW or test.ancestry.role or not cell.rows:
            continue
        if test.rows and test.rows.same(cell.rows) and test.ancestry.origin - cell.ancestry.origin:
            cell = algebra.combine("add", [(None, cell.bare()), (None, test)], None, site) or cell
    return cell


def under(site: Site, value: Any, lineage: Lineage | None, *, inherited: bool) -> Lineage | None:
    """The lineage of `value` as it is stored or returned at `site`."""
    for guard in site.guards:
        if guard.open is not None:
            break
    else:
        stack = RUN.thread.stack if inherited else None
        if not stack or not (stack[-1].control or stack[-1].pending() is None):
            return lineage
    if site.guards and is_scalar(value) and (row := condition(site)):
        if lineage is None:
            # `1 if p > 0.5 else 0` is a prediction for that row.
            lineage = row.bare()
        elif lineage.axis == ONE_ROW and lineage.rows is not None and row.ancestry.role == ERROR:
            lineage = lineage.but(counted=row)
        elif lineage.axis == ONE_ROW and is_number(value) and not lineage.ancestry.role:
            lineage = _steered(lineage, site)
    return decided(lineage, control(site, inherited=inherited))


def _cells(item: Lineage | None) -> list[Lineage]:
    parts = [cell for part in (item.parts or () if item else ()) for cell in _cells(part)]
    return [item] if item and item.axis == ONE_ROW and item.rows else parts


def _outcome(cells: list[Lineage], since: int) -> Lineage | None:
    """A number that a pass makes after predicting says how well it did for the row of the pass."""
    time, made = RUN.predictions[-1] if RUN.predictions else (0, None)
    if made is None or made.rows is None or time < since or not (cells or len(made.rows) == 1):
        return None
    rows = cells[0].rows if cells else made.rows
    return Lineage(made.ancestry._replace(role=ERROR), rows, ONE_ROW)


def _as_item(ancestry: Ancestry, site: Site, *, same_row: bool) -> Ancestry:
    """All that one line collects is one column."""
    column = RUN.saved.get((site, "item")) or RUN.saved.setdefault((site, "item"), Column())
    return new_column(ancestry, column, same_row=same_row)


def _running(figure: Lineage, row: Lineage, site: Site) -> Lineage | None:
    """A figure that is carried from row to row, such as a moving average, as a cell of `row`."""
    if figure.axis != ONE_ROW or figure.rows is None or row.rows is None or figure.ancestry.role:
        return None
    # The distance from one query to each row of this loop stays that query's.
    if site.name != "append" or figure.rows.parent is not row.rows.parent:
        return None
    if figure.rows.same(row.rows) or not (met := (RUN.thread.met or {}).get(figure.rows.first)):
        return None
    return row.bare(ancestry=_as_item(figure.ancestry, site, same_row=row.rows.first in met))


def _of_this_pass(site: Site, value: Any, lineage: Lineage | None, loop: Any) -> Lineage | None:
    """What a loop over rows collects in one pass is of that row, unless it has rows of its own."""
    cells = _cells(loop.row)
    if lineage is None and is_number(value) and (outcome := _outcome(cells, loop.row_began)):
        return outcome
    if not cells or callable(value):
        return lineage
    known = containers.gather(value, lineage, site) or Lineage()
    if (so_far := _running(known, cells[0], site)) is not None:
        return so_far
    is_scratch = sources.is_scratch(known, loop.row_began)
    if not is_scratch and (known.rows or known.over or known.detail or known.ancestry.predictor):
        return lineage
    is_shard = is_a(value, CONTAINERS) and folders.is_name("", cells[0])
    if known.ancestry.scores or known.ancestry.column is MISSING or is_shard:
        return lineage
    row = algebra.combine("eq", [(None, each.bare()) for each in cells], None, site) or cells[0]
    if not row.ancestry.role:
        row = row.bare(ancestry=_as_item(row.ancestry, site, same_row=False))
    row = row.plus(known.learned)
    if is_scratch and not is_scalar(value):
        put(value, row)
    return row


def collected(site: Site, value: Any, lineage: Lineage | None, loop: Any = None) -> Lineage | None:
    """Likewise for an item put in a container, which may be a column picked by a statistic."""
    lineage = under(site, value, lineage, inherited=True)
    if loop is None and site.name == "append":
        loops = (each for each in site.guards[::-1] if each.cursor or each.name == "while")
        loop = next((each.cursor for each in loops), None)
    if loop is not None and (loop.row is not None or RUN.predictions):
        lineage = _of_this_pass(site, value, lineage, loop)
    if lineage is not None and site.guards and is_scalar(value):
        lineage = lookups.filtered(lineage, site)
    if type(value) in (str, int):
        for guard in site.guards:
            if (
                guard.open is not None
                and guard.open.rows is None
                and not guard.open.ancestry.scores
            ):
                lineage = decided(lineage, guard.open.learned)
    return lineage


def taint(slots: Any, learned: Learned) -> None:
    for frame, name in slots:
        identity, lineage = frame.current.get(name) or (None, None)
        frame.current[name] = identity, decided(lineage, learned)


def _decision(branch: Site, lineage: Lineage) -> Decision:
    """The decision that this test continues, or a new one."""
    scores = lineage.ancestry.scores
    compares = len({score.version for score in scores}) > 1
    decision = RUN.decisions.get(branch)
    if decision is not None and decision not in lineage.learned:
        loops = [guard for guard in branch.guards if guard.cursor is not None]
        same_search = not compares and bool(loops) and loops[-1].cursor.began < decision.time
        if not same_search and max(scores, key=lambda s: s.time).rows != decision.first_rows:
            decision = None
    if decision is None:
        decision = RUN.decisions[branch] = Decision(RUN.place(branch))
    known = decision.rows
    decision.consider(scores)
    NOVELTY[0] += decision.rows != known
    decision.ranked = decision.ranked or compares
    return decision


def _count(branch: Site, row: Lineage, value: Any) -> None:
    """`if pred == label: correct += 1` scores the row, whichever arm is taken."""
    score = Score(RUN.place(branch.owner or branch), HAND_WRITTEN, [reducing.part_of(row)])
    score.loose = True
    if (is_taken := number_of(value)) is not None:
        outcomes.keep(score, is_taken, cells=np.array([is_taken]))
    for frame, name in branch.counters:
        identity, lineage = frame.current.get(name) or (None, None)
        earlier = lineage.ancestry.scores if lineage else ()
        total = Lineage(Ancestry(scores=pooled([*earlier, score])))
        RUN.ledger.compute(total.ancestry.scores[-1])
        frame.current[name] = identity, total


def test(branch: Site, value: Any, lineage: Lineage) -> None:
    """One operand of the condition of `branch` has this lineage."""
    shape = shape_of(value)
    if lineage.many_rows:
        if lineage.rows is None or len(lineage.rows) != 1:
            return
        lineage = lineage.bare(axis=ONE_ROW)
    elif shape and lineage.rows is None:
        lineage = learning(decisions_in(lineage.learned))
    if branch.open is not None:
        pairs = [(None, branch.open), (None, lineage)]
        lineage = algebra.combine("and_", pairs, None, branch) or lineage
    if branch.name == "value":
        branch.open = lineage
        return
    if lineage.ancestry.scores:
        lineage = lineage.plus({_decision(branch, lineage): None})
    branch.open = lineage
    if lineage.rows is not None:
        if branch.counters:
            row = condition(branch)
            both = algebra.combine("and_", [(None, lineage), (None, row)], None, branch)
            if both is not None and both.ancestry.role == ERROR:
                _count(branch, both, value)
    elif decisions := decisions_in(lineage.learned):
        # The arm that is not taken decides too: the default may win a search.
        taint(branch.targets, decisions)
        if branch.name == "while":
            _stop(decisions)


def _stop(decisions: Learned) -> None:
    for decision in decisions:
        if isinstance(decision, Decision):
            decision.ranked = True
            decision.what = decision.what or "stopping point"
            for model in decision.models:
                model.taint({decision: None})


def stop(site: Site) -> None:
    """A loop is left early. If a score says so, it has chosen the models and the loop's values."""
    loop = site.owner
    assert loop is not None
    decisions = NOTHING
    for guard in site.guards[len(loop.guards) + 1 :]:
        if guard.open is not None and guard.open.rows is None:
            decisions = merged(decisions, decisions_in(guard.open.learned))
    if decisions:
        _stop(decisions)
        taint(loop.counters, decisions)
    for decision in decisions:
        # The last line of the progress log is now the score that ended the training.
        if isinstance(decision, Decision) and decision.latest:
            if RUN.ledger.has_shown(decision.latest):
                RUN.ledger.show(decision.latest.chosen([decision]), site, plotted=True)


def keep(learned: Learned) -> None:
    """A model was copied or saved under these decisions, which makes choices of them."""
    for decision in only(learned, ("decision",)):
        if isinstance(decision, Decision):
            decision.ranked = True
            decision.what = decision.what or "checkpoint"
