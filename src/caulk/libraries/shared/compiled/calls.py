"""One call of a compiled function: the lineage of each output, from that of the inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from caulk.flow import meetings, reducing, sources
from caulk.flow.kinds import shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.libraries.shared import gradients
from caulk.libraries.shared.array_api import unbatched
from caulk.libraries.shared.compiled.graphs import NO_INPUT, Flow, Graph, Wiring, bit, positions
from caulk.libraries.shared.compiled.inputs import Inputs, narrowed
from caulk.libraries.shared.training import truth_of
from caulk.lineage.decisions import decided
from caulk.lineage.influences import (
    Learned,
    Unknown,
    merge_all,
    merged,
    spread,
    upstream,
)
from caulk.lineage.scores import HAND_WRITTEN, pooled
from caulk.lineage.values import (
    ERROR,
    ONE_ROW,
    Ancestry,
    ForwardPass,
    Lineage,
    Score,
    blend,
    learning,
    new_column,
)
from caulk.record.rows import RowSet


def follow(
    op: Op, graph: Graph | None, held: Sequence[Held], outputs: Sequence[Any], settings: Learned
) -> list[Lineage | None]:
    """Without a `graph`, each output may come from any input, and from any of its rows."""
    shapes = [shape_of(each) for each in outputs]
    is_step = graph is None or graph.has_gradient
    inputs = Inputs(op, held, set(shapes) if is_step else set())
    if graph is not None:
        wiring = graph.wiring(inputs.counts)
    else:
        rows = sum(bit(at) for at, count in enumerate(inputs.counts) if count)
        flow = Flow(bit(len(held)) - 2, rows, picked_by=NO_INPUT, after_gradient=True)
        wiring = Wiring([flow] * len(outputs), is_known=False)
    call = _Call(op, inputs, wiring, settings)
    return [call.output(flow, shape) for flow, shape in zip(wiring.outputs, shapes, strict=True)]


class _Call:
    def __init__(self, op: Op, inputs: Inputs, wiring: Wiring, settings: Learned) -> None:
        self.op, self.inputs, self.wiring, self.settings = op, inputs, wiring, settings
        self._groups: dict[int, tuple[int, int]] = {}
        """For each lineage without rows, the inputs that share it and the first of them."""
        self._parameter_shapes = set()
        for at, (count, lineage) in enumerate(zip(inputs.counts, inputs.lineages, strict=True)):
            if not count:
                self._parameter_shapes.add(shape_of(inputs.values[at]))
            if not count and lineage is not None:
                bits, first = self._groups.get(id(lineage), (0, at))
                self._groups[id(lineage)] = bits | bit(at), first
        self._steps: dict[tuple[int, int], Learned] = {}
        self._known: dict[object, Lineage | None] = {}
        self._passes: list[ForwardPass] = []
        self._trained = 0
        for flow in wiring.outputs:
            self._trained |= flow.trained

    def _states(self, reads: int) -> list[int]:
        return [first for bits, first in self._groups.values() if bits & reads]

    def output(self, flow: Flow, shape: tuple[int, ...]) -> Lineage | None:
        states = self._states(flow.reads)
        counts = [self.inputs.counts[at] for at in positions(flow.rows)]
        count = next((size for size in shape if size in counts), -1 if -1 in counts else 0)
        is_like_parameter = shape in self._parameter_shapes and bool(shape)
        make: Callable[[Flow, Sequence[int], tuple[int, ...]], Lineage | None]
        if flow.after_gradient and (is_like_parameter or flow.is_gradient or (shape and not count)):
            make = self._gradient if is_like_parameter or not count else self._row_by_row
        elif count and not flow.is_state:
            make = self._row_by_row
        elif flow.is_state and shape and flow.rows and not flow.rows & ~self.wiring.features:
            make = self._moving_average
        else:
            make = self._figure
        make = make if flow.rows else self._from_states
        key = (make.__name__, *states, *flow[1:4], count, shape.index(count) if count > 0 else 0)
        if key not in self._known or make == self._figure:
            self._known[key] = make(flow, states, shape)
        return self._known[key]

    def _learned(self, flow: Flow, states: Sequence[int]) -> Learned:
        """What the parameters and settings behind an output have learned, in this call too."""
        found = (self.inputs[at] for at in states)
        learned = merge_all([self.settings, *(e.learned for e in found if not e.ancestry.scores)])
        if not flow.trained:
            return learned
        step = self._step(flow, flow.trained)
        # The step has what they knew, less the stage that it replaces.
        return merged({each: None for each in learned if each.kind != "fit"}, step)

    def _step(self, flow: Flow, used: int) -> Learned:
        """One step of training on the inputs in `used`, for all the outputs that share it."""
        key = used, flow.picked_by
        if key not in self._steps:
            reads = 0
            for each in self.wiring.outputs:
                reads |= each.reads if used in (each.trained, each.rows) else 0
            states = [self.inputs[at] for at in self._states(reads)]
            learned = merge_all(each.learned for each in states if not each.ancestry.scores)
            self._steps[key] = self._trained_on(flow, used, merged(learned, self.settings))
        return self._steps[key]

    def _trained_on(self, flow: Flow, used: int, learned: Learned) -> Learned:
        RUN.events += 1
        op, (selectors, chosen) = self.op, self.inputs.selection(flow, self.wiring, used)
        features, labels = self._sides(used & ~selectors, whole=True)
        data = [*features, *labels]
        given = (upstream(spread(each.learned, each.rows)) for each in data)
        learned = merge_all([learned, *given, op.control])
        if chosen is None:
            return self._doubtful(learned, data)
        meetings.note_labels(labels[-1] if labels else None)
        # Labels that were loaded apart from their features stand for the same rows.
        counts = {len(each.rows or ()) for each in features}
        data = features + [each for each in labels if len(each.rows or ()) not in counts]
        for rows in {id(each.rows): each.rows for each in data if each.rows}.values():
            learned = gradients.grown(op, learned, narrowed(op, rows, chosen))
        return learned

    def _doubtful(self, learned: Learned, data: Sequence[Lineage]) -> Learned:
        op = self.op
        earlier = [i for i in learned if isinstance(i, Unknown) and i.place.site is op.site]
        earlier = [each for each in earlier if each.bounded]
        sets = [each.rows for each in earlier] + [each.rows.set for each in data if each.rows]
        step = sources.unknown_step(op.site, self._picking(), RowSet.union(sets))
        learned = {each: None for each in (*learned, *step) if each not in earlier}
        # Each step makes another model, though we do not know what it has learned from.
        kept = {each: None for each in learned if each.kind != "fit" or each.rows}
        return gradients.untrained(op, kept).learned

    def _picking(self) -> str:
        return f"{self.op.name}(), which is compiled and may use only some of its rows,"

    def _sides(self, used: int, *, whole: bool) -> tuple[list[Lineage], list[Lineage]]:
        """The features or predictions among these inputs, and the labels."""
        found = positions(used)
        features = [at for at in found if self.inputs[at].ancestry.role]
        features += [at for at in found if self.wiring.features & bit(at) and at not in features]
        features = features or found[:-1] or found
        labels = [at for at in found if at not in features]
        held = {at: unbatched(self.inputs[at]) if whole else self.inputs[at] for at in found}
        return [held[at] for at in features], [held[at] for at in labels]

    def _from_states(self, flow: Flow, states: Sequence[int], shape: object) -> Lineage | None:
        if flow.trained:
            return gradients.parameters(self._learned(flow, states))
        if not states:
            return decided(None, self.settings)
        found = [self.inputs[at] for at in states]
        whole = found[0] if len(found) == 1 else gradients.combined(found)
        return decided(whole, self.settings)

    def _gradient(self, flow: Flow, states: Sequence[int], shape: object) -> Lineage:
        return gradients.pending(self._step(flow, flow.rows), self._passes)

    def _moving_average(self, flow: Flow, states: Sequence[int], shape: object) -> Lineage:
        learned = self._learned(flow, states)
        for each in map(self.inputs.__getitem__, positions(flow.rows)):
            assert each.rows is not None
            learned = merged(learned, upstream(spread(each.learned, each.rows)))
            what = gradients.MOVING_AVERAGE
            learned = gradients.grown(self.op, learned, each.rows, "preprocessing", what)
        return gradients.parameters(learned)

    def _predicted(
        self, flow: Flow, states: Sequence[int], used: int, count: int
    ) -> Lineage | None:
        """The predictions or errors for the inputs in `used`, if a model is at work on them."""
        learned, (features, labels) = (
            self._learned(flow, states),
            self._sides(used, whole=not count),
        )
        is_by_hand = used & self.wiring.features and any(
            each.joint or each.kind == "unknown" for each in learned
        )
        is_training = any(
            used & (e.trained | e.rows * e.after_gradient) for e in self.wiring.outputs
        )
        if not (features[0].ancestry.role or gradients.has_fit(learned) or is_by_hand):
            if not (is_training and self.wiring.is_known):
                return None
        truth = labels[-1] if labels else None
        features.sort(key=lambda each: not _goes_with(each, truth, count))
        lead = features[0]
        assert lead.rows is not None
        others = RowSet.union(
            e.rows.set for e in features[1:] if e.rows and e.rows is not lead.rows
        )
        if others - lead.rows.set:
            what = f"{self.op.name}(), which is compiled and was given other rows too,"
            is_aligned = all(len(each.rows or ()) == len(lead.rows) for each in features)
            others = others - lead.rows.set if is_aligned and not flow.after_gradient else others
            learned = merged(learned, sources.unknown_step(self.op.site, what, others))
        holders = [self.inputs.values[at] for at in states if not self.inputs[at].ancestry.scores]
        lineage = gradients.predicted(self.op, features, learned, holders)
        predictor = lineage.ancestry.predictor
        assert predictor is not None
        self._passes += predictor.passes
        predictor.passes[-1].trained = bool(self._trained & used)
        if truth is None:
            return lineage
        predictor = predictor._replace(truth=truth)
        return lineage.but(ancestry=lineage.ancestry._replace(role=ERROR, predictor=predictor))

    def _row_by_row(self, flow: Flow, states: Sequence[int], shape: tuple[int, ...]) -> Lineage:
        counts = self.inputs.counts
        fitting = [at for at in positions(flow.rows) if counts[at] in shape] or positions(flow.rows)
        lead = self.inputs[fitting[0]]
        axis = shape.index(counts[fitting[0]]) if counts[fitting[0]] in shape else ONE_ROW
        if lineage := self._predicted(flow, states, flow.rows, counts[fitting[0]]):
            return lineage.but(axis=axis)
        learned = self._learned(flow, states)
        for at in positions(flow.rows):
            if flow.across_rows or at not in fitting:
                name = f"a statistic in {self.op.name}()"
                learned = merged(
                    learned, reducing.statistic(self.inputs[at], self.op.site, name).learned
                )
        if flow.picked_by and lead.rows is not None:
            learned = merged(
                learned, sources.unknown_step(self.op.site, self._picking(), lead.rows.set)
            )
        ancestry = blend(self.inputs[at].ancestry for at in fitting).plus(learned)
        return lead.bare(ancestry=ancestry if ancestry.column else new_column(ancestry), axis=axis)

    def _figure(self, flow: Flow, states: Sequence[int], shape: object) -> Lineage:
        """A score, or a statistic where there is no model."""
        op, (selectors, chosen) = self.op, self.inputs.selection(flow, self.wiring, flow.rows)
        errors = self._predicted(flow, states, flow.rows & ~selectors, 0)
        if errors is None:
            return self._statistic(flow, states, chosen)
        part = reducing.part_of(errors)
        assert part.rows is not None
        truth = part.truth or truth_of(self._sides(flow.rows, whole=True)[0][0])
        if truth is not None and truth.rows is not None and len(truth.rows) == len(part.rows):
            truth = truth.bare(rows=narrowed(op, truth.rows, chosen))
        rows = narrowed(op, part.rows, chosen)
        part = part._replace(rows=rows, truth=truth)
        if chosen is None and not part.trained_on:
            if any(each.rows & rows.set for each in part.learned):
                lost = sources.unknown_step(op.site, self._picking())
                part = part._replace(rows=None, learned=merged(part.learned, lost))
        score = Score(op.place, HAND_WRITTEN, [part])
        score.loose = True
        earlier = [each for at in states for each in self.inputs[at].ancestry.scores]
        return Lineage(Ancestry(scores=pooled([*earlier, RUN.ledger.compute(score)])))

    def _statistic(self, flow: Flow, states: Sequence[int], chosen: Any) -> Lineage:
        data = [self.inputs[at] for at in positions(flow.rows)]
        learned = self._learned(flow, states)
        if type(chosen) is not slice:
            return sources.lost(None, [*data, learning(learned)], self.op.site, self._picking())
        ancestry, found = blend(each.ancestry for each in data), []
        for each in {id(each.rows): each for each in data}.values():
            whole, name = each.bare(ancestry=ancestry), f"{self.op.name}()"
            found.append(reducing.statistic(whole, self.op.site, name, joint=len(data) > 1))
        return found[0].plus(merge_all([learned, *(each.learned for each in found)]))


def _goes_with(features: Lineage, truth: Lineage | None, count: int) -> bool:
    rows = features.rows
    if rows is None or (count > 0 and len(rows) != count):
        return False
    return truth is None or truth.rows is None or len(rows) == len(truth.rows)
