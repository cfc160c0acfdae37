"""`check_overlap`: open the splits, index the later ones, and stream the earlier ones past them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.core.report import Skipped
from caulk.overlap import matchfile
from caulk.overlap.cleaning import Cleaning
from caulk.overlap.comparing import Progress, Run, load_targets
from caulk.overlap.images import find_image_columns, with_images
from caulk.overlap.matchfile import Write
from caulk.overlap.metrics import read_results
from caulk.overlap.plan import Split, splits_within, without_absent
from caulk.overlap.report import OverlapReport
from caulk.overlap.sample import Chance
from caulk.overlap.settings import (
    DEFAULT_MODEL,
    IMAGE_MODEL,
    IMAGE_THRESHOLD,
    SEMANTIC_THRESHOLD,
    Settings,
    Wanted,
)
from caulk.overlap.sources import Note, SplitReader
from caulk.overlap.verdict import build_report
from caulk.overlap.whole_rows import settle, whole_row
from caulk.overlap.workers import Workers, usable_cores
from caulk.tables import TableOptions

Columns = str | Sequence[str]
_ENGINES = ("local", "spark")


def check_overlap(
    *splits: Any,
    text: Columns = (),
    image: str | None = None,
    id: str | None = None,
    group: Columns = (),
    label: str | None = None,
    split: str | None = None,
    order: Sequence[str] | None = None,
    train_text: Columns = (),
    normalize: str = "unicode",
    near: float | None = 0.8,
    discount_template: bool = True,
    contained: bool = True,
    min_contained: int = 20,
    semantic: bool | str | os.PathLike[str] = False,
    semantic_threshold: float | None = None,
    matches: str | os.PathLike[str] | None = None,
    write_clean: str | os.PathLike[str] | None = None,
    drop_from: str | None = None,
    predictions: str | None = None,
    score: str | None = None,
    table_options: TableOptions | None = None,
    engine: str | None = None,
    master: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> OverlapReport:
    """Compare every earlier split with every later one: `check_overlap(train, [val,] test)`.

    A split is a file, a folder, a glob, a list of those, or a pandas, polars, Arrow or Spark
    frame. With `split`, one of them holds all splits, and that column tells them apart.

    The arguments are those of `caulk overlap`, and docs/overlap.md explains each. `near=None`
    turns the search for near-copies off. `progress` is called with a split's name and the share
    of it that has been read.
    """
    wanted = Wanted(
        text=_names(text), image=image, id=id, groups=_names(group), label=label, split=split
    )
    first_text = _names(train_text)
    settings = Settings(
        normalize=normalize,
        whole_rows=not wanted.text,
        near=None if near is False else near,
        discount_template=discount_template,
        contained=contained,
        min_contained=min_contained,
        model=None,
        semantic_threshold=1 if semantic_threshold is None else semantic_threshold,
    )
    _check_usage(splits, wanted, first_text, order, jobs)
    if drop_from is not None and write_clean is None:
        raise InputError("--drop-from says which split to clean", "add --write-clean DIR")
    if predictions is not None and label is None:
        raise InputError("--predictions are compared with the labels", "add --label COL")
    on_spark = _wants_spark(splits, engine, master)
    notes: dict[str, None] = {}
    skipped: list[Skipped] = []
    with contextlib.ExitStack() as resources:
        expect = [*wanted.names(), *first_text]
        sources = [
            _source(
                given,
                role,
                table_options or TableOptions(),
                expect,
                notes.setdefault,
                not wanted.text,
            )
            for given, role in zip(splits, _roles(len(splits)), strict=True)
        ]
        write: Write = len
        if matches is not None:
            inputs = [file for source in sources for file in source.files]
            write = resources.enter_context(matchfile.writing(matches, inputs))
        for source in sources:
            source.open(resources)
        images = None
        if not wanted.text:
            images = find_image_columns(sources, wanted, (predictions, score), notes.setdefault)
        if images:
            settings = dataclasses.replace(
                settings, is_images=True, whole_rows=False, contained=False
            )
            if on_spark:
                raise InputError("images are compared on one machine", "leave out --engine spark")
        if semantic:
            settings = _with_model(settings, semantic, semantic_threshold, notes.setdefault)
        if settings.whole_rows:
            wanted = whole_row(sources, wanted, (predictions, score), notes.setdefault, skipped)
        if split is None:
            planned = [Split(source.name, source, wanted) for source in sources]
        else:
            planned = splits_within(sources[0], wanted, order, skipped)
        if first_text:
            planned[0] = planned[0].reading(text=first_text)
        if images:
            planned = [with_images(it, images[sources.index(it.source)]) for it in planned]
            if label is None and all(it.wanted.label for it in planned):
                wanted = dataclasses.replace(wanted, label="label")
        planned = without_absent(planned, "id", planned)
        if predictions is not None:
            planned = without_absent(planned, "label", planned[-1:])
        for it in planned:
            for name, role in it.wanted.with_roles():
                it.source.first.find(name, role=role)
        cleaning = None
        if write_clean is not None:
            cleaning = Cleaning(write_clean, drop_from or "train", planned)
        results = list(read_results(planned, predictions, score))
        chances: list[Chance] = []
        if settings.whole_rows:
            compared, settings, chances = settle(
                planned, settings, notes.setdefault, skipped, read_all=not on_spark
            )
            wanted = dataclasses.replace(wanted, text=compared.text)
            planned = [it.comparing(compared) for it in planned]
        run = Run(
            wanted=wanted,
            chances=chances,
            workers=resources.enter_context(Workers(jobs or usable_cores())),
            lists_rows=cleaning is not None and cleaning.from_train,
            on_spark=on_spark,
            master=master,
            format=None if matches is None else matchfile.format_of(matches),
            write=write,
            progress=progress,
        )
        comparisons = run.compare(planned, load_targets(planned, settings, run.workers))
        cleaned = cleaning.clean(comparisons, run) if cleaning else []
    metrics = [it.by_match(comparisons, skipped) for it in results]
    return build_report(comparisons, skipped, list(notes)).replace(metrics=metrics, cleaned=cleaned)


def _with_model(settings: Settings, given: Any, threshold: float | None, note: Note) -> Settings:
    usual, cosine = (
        (IMAGE_MODEL, IMAGE_THRESHOLD)
        if settings.is_images
        else (DEFAULT_MODEL, SEMANTIC_THRESHOLD)
    )
    model = usual if given is True else os.fspath(given)
    if model != usual and threshold is None:
        note("the cosine threshold was measured for another model; see --semantic-threshold")
    return dataclasses.replace(settings, model=model, semantic_threshold=threshold or cosine)


def _names(columns: Columns | None) -> tuple[str, ...]:
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    listed = [] if columns is None else columns if several else [columns]
    return tuple(dict.fromkeys(map(str, listed)))


def _roles(count: int) -> list[str]:
    if count <= 3:
        return [["data"], ["train", "test"], ["train", "val", "test"]][count - 1]
    return ["train", *(f"split {at}" for at in range(2, count)), "test"]


def _check_usage(
    splits: Sequence[Any],
    wanted: Wanted,
    first_text: Sequence[str],
    order: Sequence[str] | None,
    jobs: int | None,
) -> None:
    if wanted.split is not None and len(splits) != 1:
        raise InputError(
            f"--split takes one file that holds every split, not {len(splits)}",
            hint="give one file, folder or quoted glob, or leave out --split",
        )
    if wanted.split is None and len(splits) < 2:
        raise InputError(
            "at least two splits are needed",
            hint="give TRAIN and TEST, or name the column that tells them apart with --split",
        )
    if wanted.text and wanted.image is not None:
        raise InputError(
            "texts and images are compared in runs of their own", "give --text or --image"
        )
    if order is not None and (wanted.split is None or isinstance(order, str)):
        raise InputError("--order is a list of the values of the --split column, and needs one")
    if first_text and len(first_text) != len(wanted.text):
        raise InputError("--train-text must name as many columns as --text does")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")


def _is_spark_frame(given: Any) -> bool:
    return type(given).__module__.startswith("pyspark.sql.")


def _wants_spark(splits: Sequence[Any], engine: str | None, master: str | None) -> bool:
    if engine not in (None, *_ENGINES):
        raise InputError(f"{engine!r} is not an engine", did_you_mean(engine, _ENGINES))
    if master is not None and engine != "spark":
        raise InputError("--master is the address of a Spark cluster", "add --engine spark")
    return engine == "spark" or (engine is None and _is_spark_frame(splits[0]))


def _source(
    given: Any,
    role: str,
    options: TableOptions,
    expect: Sequence[str],
    note: Note,
    may_be_images: bool,
) -> SplitReader:
    if not _is_spark_frame(given):
        return SplitReader(given, role, options, expect, note, may_be_images)
    from caulk.overlap.spark_frames import SparkReader

    return SparkReader(given, role, options, expect, note)
