"""Hold the later splits in memory, and stream each earlier one past those that follow it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from caulk.overlap.arguments import Progress
from caulk.overlap.content import Batch, content_of
from caulk.overlap.findings import Comparison
from caulk.overlap.images import ImageTarget
from caulk.overlap.index.reader import IndexReader
from caulk.overlap.local import Job, run_locally
from caulk.overlap.matchfile import Side, Write
from caulk.overlap.plan import Split
from caulk.overlap.reading import first_template, read_batches
from caulk.overlap.sample import Chance
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.target import Target
from caulk.overlap.template import template_of_all
from caulk.overlap.texts import TextTarget
from caulk.overlap.workers import Workers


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
                batches = _held(targets[at - 1]) if at else self._read(earlier, targets)
                tallies = run_locally(job, batches, self.write, self.workers.count, advance)
            if isinstance(earlier.source, IndexReader):
                summary = earlier.source.summary(earlier.wanted)
                for tally, target in zip(tallies, targets, strict=True):
                    tally.add(summary, target)
            if not tallies[0].counts["rows"]:
                raise earlier.source.no_rows()
            chance = self.chances[at] if self.chances else None
            comparisons += [
                Comparison(job.train, sides[to], targets[to - 1], it, self.wanted, chance, (at, to))
                for to, it in enumerate(tallies, at + 1)
            ]
        return comparisons

    def _read(self, split: Split, targets: Sequence[Target]) -> Iterator[tuple[Batch, float]]:
        if isinstance(source := split.source, IndexReader):
            batches = source.batches(split, targets, self.workers.count)
        else:
            batches = read_batches(split, targets[0].settings, self.workers)
        return ((batch, source.progress) for batch in batches)

    def _reporter(self, name: str) -> Callable[[float], object]:
        return lambda share: self.progress and self.progress(name, share)


def load_targets(splits: Sequence[Split], settings: Settings, workers: Workers) -> Sequence[Target]:
    """One for each split but the first. Their settings have the template of all."""
    if settings.is_images:
        return [ImageTarget(_load(it, settings, workers), settings) for it in splits[1:]]
    targets = [TextTarget(_load(it, settings, workers), settings) for it in splits[1:]]
    if settings.near and not settings.is_table:
        source = splits[0].source
        first = (
            source.template
            if isinstance(source, IndexReader)
            else first_template(splits[0], settings)
        )
        template = template_of_all(first, [target.texts for target in targets])
        for target in targets:
            target.settings = dataclasses.replace(settings, template=template)
    return targets


def _load(split: Split, settings: Settings, workers: Workers) -> list[Batch]:
    if not (batches := list(read_batches(split, settings, workers))):
        raise split.source.no_rows()
    return [Batch(rows, done or content_of(rows, settings)) for rows, done, _ in batches]


def _held(target: Target) -> Iterator[tuple[Batch, float]]:
    """Each batch, and the share of the split that is done with it."""
    contents = target.pictures if isinstance(target, ImageTarget) else [None] * len(target.batches)
    shares = (target.starts[1:] / len(target)).tolist()
    return zip(map(Batch, target.batches, contents), shares, strict=True)
