"""Hold the later splits in memory, and stream each earlier one past those that follow it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from caulk.overlap.content import Batch, content_of
from caulk.overlap.findings import Comparison
from caulk.overlap.images import ImageTarget
from caulk.overlap.local import Job, run_locally
from caulk.overlap.matchfile import Side, Write
from caulk.overlap.normalise import Normalised
from caulk.overlap.plan import Split
from caulk.overlap.reading import read_batches
from caulk.overlap.sample import Chance
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.target import Target
from caulk.overlap.template import HEAD_ROWS, Template, template_of_all, template_of_first
from caulk.overlap.texts import TextTarget
from caulk.overlap.workers import Workers

Progress = Callable[[str, float], object]
_HEAD_CHARS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Run:
    """How the comparisons are made, and where their pairs go."""

    wanted: Wanted
    chances: Sequence[Chance]
    workers: Workers
    lists_rows: bool
    on_spark: bool = False
    master: str | None = None
    format: str | None = None
    write: Write = len
    progress: Progress | None = None

    def compare(self, splits: Sequence[Split], targets: Sequence[Target]) -> list[Comparison]:
        sides = [Side(it.name, it.source.parts, bool(it.source.files)) for it in splits]
        comparisons = []
        for at, earlier in enumerate(splits[:-1]):
            job = Job(sides[at], sides[at + 1 :], targets[at:], self.format, self.lists_rows)
            advance = self._reporter(earlier.name)
            if at == 0 and self.on_spark:
                from caulk.overlap.spark import run_on_spark

                tallies = run_on_spark(job, earlier, self.master, self.write, advance)
            else:
                batches = _held(targets[at - 1]) if at else self._read(earlier, targets[0].settings)
                tallies = run_locally(job, batches, self.write, self.workers.count, advance)
            if not tallies[0].counts["rows"]:
                raise earlier.source.no_rows()
            chance = self.chances[at] if self.chances else None
            comparisons += [
                Comparison(job.train, sides[to], targets[to - 1], it, self.wanted, chance, (at, to))
                for to, it in enumerate(tallies, at + 1)
            ]
        return comparisons

    def _read(self, split: Split, settings: Settings) -> Iterator[tuple[Batch, float]]:
        return ((it, split.source.progress) for it in read_batches(split, settings, self.workers))

    def _reporter(self, name: str) -> Callable[[float], object]:
        return lambda share: self.progress and self.progress(name, share)


def load_targets(splits: Sequence[Split], settings: Settings, workers: Workers) -> Sequence[Target]:
    """One for each split but the first. Their settings have the template of all."""
    if settings.is_images:
        return [ImageTarget(_load(it, settings, workers), settings) for it in splits[1:]]
    targets = [TextTarget(_load(it, settings, workers), settings) for it in splits[1:]]
    if settings.near and not settings.is_table:
        first = first_template(splits[0], settings)
        template = template_of_all(first, [target.texts for target in targets])
        for target in targets:
            target.settings = dataclasses.replace(settings, template=template)
    return targets


def first_template(split: Split, settings: Settings) -> Template | None:
    head: list[str] = []
    size = 0
    for rows in split.rows():
        cells = [column[: HEAD_ROWS - len(head)] for column in rows.cells]
        for text in Normalised(cells, settings).texts:
            head.append(text)
            size += len(text)
            if len(head) == HEAD_ROWS or (size > _HEAD_CHARS and len(head) >= 30):
                return template_of_first(head)
    return template_of_first(head)


def _load(split: Split, settings: Settings, workers: Workers) -> list[Batch]:
    if not (batches := list(read_batches(split, settings, workers))):
        raise split.source.no_rows()
    return [Batch(rows, done or content_of(rows, settings)) for rows, done in batches]


def _held(target: Target) -> Iterator[tuple[Batch, float]]:
    """Each batch, and the share of the split that is done with it."""
    contents = target.pictures if isinstance(target, ImageTarget) else [None] * len(target.batches)
    shares = (target.starts[1:] / len(target)).tolist()
    return zip(map(Batch, target.batches, contents), shares, strict=True)
