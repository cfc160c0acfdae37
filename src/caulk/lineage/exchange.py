"""What the processes of one run leave for each other, and for later runs.

They share a temporary folder. Notes on files go to the project's store, unless that is turned off.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from caulk.core.lazy import np
from caulk.core.run_settings import Settings
from caulk.lineage import estimates
from caulk.lineage.blocks import Block, DataSource
from caulk.lineage.cells import Cells
from caulk.lineage.clock import catch_up, clock, moment_of
from caulk.lineage.contents import Content
from caulk.lineage.influences import Unknown
from caulk.lineage.ledger import FileNote, Ledger
from caulk.lineage.parcels import Parcels, plain
from caulk.lineage.scans import Sample
from caulk.lineage.sites import Place, Site, Unit
from caulk.lineage.values import Score
from caulk.record import storage, store
from caulk.record.rows import RowSet
from caulk.record.schema import Reason, Stage
from caulk.record.store import Stamp, Store

_MOST_STAGES = 100


class Exchange:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        folder, self._started = settings.folder, settings.started
        self._ledger = ledger
        self._is_for_fix = bool(settings.fix)
        project = store.project_of(folder)
        self._parcels = Parcels(ledger, folder, project)
        self.shared = Store(settings.shared)
        self.kept = Store(os.path.join(project, store.NAME)) if settings.store else None
        self._told: set[tuple[Block, Store]] = set()
        self._shared_cells: set[str] = set()
        self._reporter = 0
        self._looked_at: set[str] = set()
        self.stage: Stage | None = None
        """This process. A worker is a part of its parent's."""

    def pack(self, value: Any, to: Store | None = None, file: str | None = None) -> bytes:
        with self._ledger.lock:
            data = self._parcels.pack(value, file)
            for block in self._parcels.met:
                if block.source and (block, to or self.shared) not in self._told:
                    self._tell_of(block.source, to or self.shared)
            if os.getpid() != self._reporter:
                self._share_cells(list(self._parcels.met))
        return data

    def unpack(self, data: bytes) -> Any:
        return self._parcels.unpack(data)

    def _tell_of(self, source: DataSource, to: Store) -> None:
        """The audits need a fingerprint of each row, and the columns that the user named."""
        name = f"sources/{source.block.name}"
        if source.content is None and not to.touch(name):
            self._learn_of(source)
        content = source.content
        for each in (self.shared, to) if content is not None else ():
            if not each.touch(name):
                is_read, is_lasting = type(content) is Content, each is self.kept
                stored = content.to_store(is_lasting=is_lasting) if is_read else content
                each.write(name, storage.dumps(stored))
        if source.declared:
            # These are cells of the data, so they stay out of the store.
            columns = {key: _column(values) for key, values in source.declared.items()}
            self.shared.write(f"declared/{source.block.name}", storage.dumps(columns))
        if content is not None:
            self._told.add((source.block, to))

    def _share_cells(self, blocks: Iterable[Block]) -> None:
        """For the scan, which the process that reports runs. They stay out of the store."""
        kept: dict[str, Any] = {f"samples/{n}": each for n, each in self._ledger.samples.items()}
        kept |= {f"cells/{b.name}": b.source.cells for b in blocks if b.source and b.source.cells}
        for name in kept.keys() - self._shared_cells:
            self._shared_cells.add(name)
            if os.path.isdir(self.shared.folder) and not self.shared.touch(name):
                self.shared.write(name, self._parcels.pack(kept[name].to_share()))

    def fetch_cells(self, sample: int, rows: RowSet) -> None:
        """Take what other processes have shared of that sample, and of the sources of `rows`."""
        ledger = self._ledger
        if sample not in ledger.samples and (data := self.shared.read(f"samples/{sample}")):
            ledger.samples[sample] = Sample.shared(*self.unpack(data))
        for source in ledger.sources_of(rows):
            if not source.cells and (data := self.shared.read(f"cells/{source.block.name}")):
                source.cells = Cells.shared(*self.unpack(data))

    def _learn_of(self, source: DataSource) -> None:
        if source.content is None:
            name = f"sources/{source.block.name}"
            if data := self.shared.read(name) or (self.kept and self.kept.read(name)):
                content = storage.loads(data)
                source.content = (
                    content
                    if type(content) is str
                    else Content.stored(source.block.count, *content)
                )
        if data := self.shared.read(f"declared/{source.block.name}"):
            for key, (dtype, values) in storage.loads(data).items():
                column = np.frombuffer(values, dtype) if dtype else np.array(values, object)
                source.declared.setdefault(key, column)

    def shown(self, path: str) -> str:
        return self._parcels.inward(path)

    def add_to_stage(self, role: str, path: str) -> None:
        """`role` is `reads` or `writes`."""
        if self.stage and (name := self.shown(path)) not in (known := getattr(self.stage, role)):
            if len(known) < _MOST_STAGES:
                self.stage = Stage(**{**vars(self.stage), role: (*known, name)})

    def publish(self, file: Stamp, note: FileNote) -> None:
        """A file with no lineage is noted too, to tell the run that it was not written unseen."""
        name, content = self._parcels.outward(file.path), store.content_of(file)
        if note == FileNote():
            self.shared.add_note(file, name, self.pack(note))
            return
        self.add_to_stage("writes", file.path)
        stages = [*self._ledger.stages.values(), *filter(None, [self.stage])]
        latest = {(stage.script, stage.writes): stage for stage in stages}
        note = note._replace(stages=tuple(latest.values())[-_MOST_STAGES:])
        if self.kept:
            try:
                self.kept.hide_from_git()
                self.kept.add_note(file, name, self.pack(note, self.kept, content))
                return
            except OSError as error:
                self._ledger.note(f"{store.NAME} could not be written ({error.strerror})")
        self.shared.add_note(file, name, self.pack(note, None, content))

    def note_on(self, file: Stamp) -> FileNote | None:
        name, plain_note = self._parcels.outward(file.path), None
        for data in (each.note_on(file, name) for each in (self.shared, self.kept) if each):
            note: FileNote | None = self.unpack(data) if data else None
            if note and note.stages:
                self._add_stages(note.stages)
            if note and note != FileNote():
                self.add_to_stage("reads", file.path)
                return note
            plain_note = plain_note or note
        return plain_note

    def _add_stages(self, stages: Iterable[Stage]) -> None:
        """A note knows only as much of a stage as had happened when it was written."""
        known = self._ledger.stages
        for stage in stages:
            versions = (stage, known.get(stage.time, stage))
            known[stage.time] = max(versions, key=lambda each: len(each.reads + each.writes))

    def post(self, name: str, value: Any) -> None:
        """Leave `value` for the other processes of this run, unless that has ended."""
        if os.path.isdir(self.shared.folder):
            self.shared.write(name, self.pack(value))

    def posted(self, shelf: str) -> Iterator[tuple[str, Any]]:
        for name in self.shared.names(shelf):
            if data := self.shared.read(name):
                yield name, self.unpack(data)

    def begin_stage(self, script: str, *, is_child: bool) -> None:
        catch_up()
        self._ledger.began = clock()
        arguments = tuple(store.digest(os.fsencode(each)) for each in sys.argv[1:])
        self.stage = Stage(script, clock(), arguments=arguments)
        if is_child:
            self.mark_running()
        else:
            self._reporter = os.getpid()

    def mark_running(self) -> None:
        """If this process ends before it has handed in its last, something was lost."""
        if self.stage:
            with contextlib.suppress(OSError):
                self.shared.write(f"running/{self.stage.time}", os.fsencode(self.stage.script))

    def hand_in(self, *, is_last: bool = False) -> None:
        """Give the process that writes the report all that this one has shown or missed."""
        page = self._ledger.take()
        for shown in estimates.last_of_lines(page.shown) if self._is_for_fix else ():
            found = estimates.of(shown.score, self._ledger.withheld(), is_thorough=True)
            shown.score = shown.score.but(estimates=found)
        stages = [*self._ledger.stages.values(), *filter(None, [self.stage])] if is_last else []
        if any(page) or stages:
            names = [plain(name) for name in self._ledger.column_names]
            self.post(f"pages/{clock()}", (page, stages, names))
        if is_last and self.stage:
            self.shared.remove(f"running/{self.stage.time}")

    def shown_by_others(self) -> Iterator[Score]:
        """The scores that other processes have printed, since this was last asked."""
        for name in self.shared.names("pages"):
            if name not in self._looked_at and (data := self.shared.read(name)):
                self._looked_at.add(name)
                yield from (shown.score for shown in self.unpack(data)[0].shown)

    def gather(self) -> None:
        """Take in what the other processes have handed in."""
        ledger = self._ledger
        for name, (page, stages, columns) in self.posted("pages"):
            self.shared.remove(name)
            ledger.put_back([page])
            self._add_stages(stages)
            ledger.column_names.update(dict.fromkeys(columns))
        if self.stage:
            ledger.stages[self.stage.time] = self.stage
        for time, stage in ledger.stages.items():
            ledger.stages[time] = dataclasses.replace(
                stage, is_earlier=moment_of(time) < self._started
            )
        for source in ledger.sources:
            if source.block.name:
                self._learn_of(source)

    def pythons_without_caulk(self) -> list[str]:
        found = (self.shared.read(name) for name in self.shared.names("lacking"))
        return sorted({os.fsdecode(each) for each in found if each})

    def finish(self) -> None:
        """The run is over."""
        self.gather()
        if self.kept:
            self.kept.prune()
        for python in self.pythons_without_caulk():
            self._ledger.note(f"{python} lacks caulk, so what it ran was not traced")
        catch_up()
        for name in self.shared.names("running"):
            script = os.fsdecode(self.shared.read(name) or b"")
            place = Place(Site(Unit(script, None, ()), 1))
            what = "its process was killed, or was still running"
            self._ledger.lose(Unknown(place, what, None, Reason.OTHER_PROCESS))


def _column(values: Any) -> tuple[str, Any]:
    if values.dtype.kind in "OT":
        return "", [plain(each) for each in values]
    return values.dtype.str, values.tobytes()
