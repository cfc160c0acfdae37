"""Write down what the ledger holds as a record of plain data."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from caulk.lineage import audits, estimates
from caulk.lineage.blocks import DataSource
from caulk.lineage.contents import Content
from caulk.lineage.decisions import CALIBRATION, LEARNING_RATE, STOPPING_POINT, Decision
from caulk.lineage.influences import Influence, Unknown
from caulk.lineage.ledger import Ledger, Shown
from caulk.lineage.scans import Scanner
from caulk.lineage.scores import settle
from caulk.lineage.sites import Place, Site
from caulk.lineage.values import Score, Tally
from caulk.record import schema
from caulk.record.rows import NO_ROWS, RowSet

_SUBJECTS = {
    STOPPING_POINT: schema.Subject.TRAINING,
    LEARNING_RATE: schema.Subject.TRAINING,
    CALIBRATION: schema.Subject.CALIBRATION,
}


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def _at(site: Site | None) -> schema.Place | None:
    return site.recorded() if site else None


def _source(source: DataSource) -> schema.DataSource:
    keys = source.content.keys if isinstance(source.content, Content) else None
    place, rows = source.site.recorded(), source.rows.set
    content = repr((source.name, place, rows)).encode() if keys is None else keys.tobytes()
    return schema.DataSource(_digest(content), source.name, place, rows)


def _folds(tally: Tally) -> tuple[RowSet, ...]:
    folds: dict[object, RowSet] = {}
    for each in tally.evaluations:
        key = frozenset(fit.rows for fit in each.fits)
        folds[key] = each.rows | folds.get(key, each.rows)
    return tuple(folds.values()) if len(folds) > 1 else ()


class Recorder:
    def __init__(
        self,
        ledger: Ledger,
        groups: Sequence[str] = (),
        time: str | None = None,
        scanner: Scanner | None = None,
    ) -> None:
        self._ledger = ledger
        self._scanner = scanner or Scanner(ledger)
        asked = [("shared-group", name) for name in groups]
        asked += [("train-on-future", time)] if time else []
        self._missing = {pair: audits.missing_column(ledger, *pair) for pair in asked}
        self._groups = [name for name in groups if not self._missing["shared-group", name]]
        self._time = time if time and not self._missing["train-on-future", time] else None
        self._measured: dict[Any, Any] = {}
        self._live: dict[int, Score] = {}
        self._place = functools.cache(self._new_place)
        self._influence = functools.cache(self._new_influence)

    def _when(self, time: int) -> int:
        """The same in each run of a script that deals with no other process."""
        return time - self._ledger.began

    @staticmethod
    def _new_place(place: Place) -> schema.Place:
        return place.site.recorded(place.callers)

    def _new_influence(self, live: Influence, *, is_model: bool = False) -> schema.Influence:
        place = self._place(live.place)
        fields: dict[str, Any] = {"place": place, "what": live.what, "rows": live.rows}
        fields |= {"id": _digest(repr((place, live.kind, self._when(live.time))).encode())}
        fields |= {"time": self._when(live.time), "runs": live.runs}
        if is_model or live.kind == "fit":
            fields |= {"began": self._when(live.root), "picked": _at(live.picked)}
            if live.joined:
                fields |= {"joined_at": _at(live.joined.site), "added": live.joined.added}
            return schema.Fit(**fields, approximate=live.approximate)
        if isinstance(live, Unknown):
            return schema.Unknown(**fields, reason=live.reason)
        if isinstance(live, Decision):
            return schema.Choice(
                **fields,
                subject=_SUBJECTS.get(live.what, schema.Subject.MODEL),
                rivals=tuple(live.values.values()),
                best=live.best,
                same_rows=live.same_rows,
                among=frozenset(map(self._place, live.places)),
                named_at=_at(self._ledger.named.get(live)),
            )
        if all(type(column.name) is str for column in live.uses if column.loaded):
            fields["columns"] = tuple(sorted({str(c.name) for c in live.uses if c.loaded}))
        if live.kind == "preprocessing":
            return schema.Preprocessing(**fields, slight=live.slight)
        if live.kind == "resample":
            return schema.Resampling(**fields)
        is_ahead = live.timeline is not None
        return schema.Statistic(**fields, moves_labels=live.needs_labels, looks_ahead=is_ahead)

    def _all(self, influences: Iterable[Influence]) -> tuple[Any, ...]:
        return tuple(self._influence(each) for each in influences if each.counts)

    def _score(self, shown: Shown) -> schema.Score:
        score, tally = shown.score, settle(shown.score)
        rows = tally.rows
        label = next(
            (e.part.truth.ancestry.column for e in tally.evaluations if e.part.truth), None
        )
        choices = [each for each in score.chosen_by if isinstance(each, Decision)]
        steps = [each for each in score.chosen_by if isinstance(each, Unknown)]
        hits = dict(tally.hits)
        own = score.chosen_rows
        hits.update((each, hit) for each in choices if (hit := own.get(each, rows) & each.rows))
        audit = audits.Audit(self._ledger, score.place.site, tally, self._measured)
        return schema.Score(
            place=self._place(score.place),
            metric=score.metric,
            label=shown.label,
            value=score.value,
            is_number=score.value is not None,
            time=self._when(score.time),
            chosen_at=self._when(score.chosen_at or score.time),
            reported_at=shown.site.recorded(),
            count=shown.count,
            plotted=shown.plotted,
            trained=tally.trained,
            untouched=tally.untouched,
            fits=tuple(
                schema.Hit(self._influence(fit, is_model=True), hit, used_labels=True)
                for fit, hit in tally.fits.items()
            ),
            hits=tuple(
                schema.Hit(self._influence(each), hit, each.supervised or label in each.uses)
                for each, hit in hits.items()
                if each.counts
            ),
            history=frozenset(self._all(tally.descends)),
            chosen_by=frozenset(self._all(choices)),
            lost=self._all([*tally.lost, *(s for s in steps if not s.bounded or s.rows & rows)]),
            assumed=self._all(tally.assumed),
            audits=tuple(audit.measure(self._groups, self._time, self._scanner))
            if tally.untouched
            else (),
            has_model=not tally.blind,
            by_hand=tally.by_hand,
            pooled=score.pooled,
            cross_validated=score.cross_validated,
            folds_are_held_out=score.folds_are_held_out,
            by_group=score.by_group,
            estimates=score.estimates or schema.Estimates(),
            folds=_folds(tally),
            picked=_at(tally.picked),
            split=_at(tally.split),
            copied=_at(tally.copied),
            is_only_part=tally.is_only_part,
        )

    def record(self, shown: Sequence[Shown] | None = None) -> schema.Record:
        """Of all the scores that were reported, or of those in `shown`."""
        ledger = self._ledger
        if shown is None:
            computed = (score for line in ledger.computed.values() for score in line)
            shown = list(ledger.shown()) or [Shown(s, s.place.site, False) for s in computed]
        # The scanner's work is limited, and the latest scores are those that get quoted.
        recorded = {s: self._score(s) for s in sorted(shown, key=lambda s: -s.score.time)}
        scores = tuple(recorded[each] for each in shown)
        self._live = {id(recorded[each]): each.score for each in shown}
        used = RowSet.union(
            {score.rows for score in scores} | {f.influence.rows for s in scores for f in s.fits}
        )
        faults = (schema.NotRun("tracer fault", text) for text in ledger.faults)
        return schema.Record(
            sources=tuple(map(_source, ledger.sources_of(used))),
            scores=scores,
            named=self._all(ledger.named),
            lost=self._all(ledger.lost.values()),
            asked=tuple(dict.fromkeys(rule for rule, _ in self._missing)),
            not_run=(*filter(None, self._missing.values()), *faults),
            notes=tuple(ledger.notes),
            stages=tuple(
                dataclasses.replace(stage, time=self._when(time))
                for time, stage in sorted(ledger.stages.items())
            ),
        )

    def estimated(
        self, record: schema.Record, wanted: Iterable[tuple[schema.Score, bool]], thorough: bool
    ) -> schema.Record:
        """`record` with estimates for some scores, each with whether it has copies in training."""
        changed = {}
        for score, has_copies in wanted:
            live = self._live[id(score)]
            audit = audits.Audit(self._ledger, live.place.site, settle(live), self._measured)
            copied = audits.rows_with_copies(audit) if has_copies else NO_ROWS
            if live.estimates is None or copied:
                found = estimates.of(live, self._ledger.withheld(), copied, is_thorough=thorough)
                changed[id(score)] = dataclasses.replace(score, estimates=found)
        scores = tuple(changed.get(id(score), score) for score in record.scores)
        return dataclasses.replace(record, scores=scores)
