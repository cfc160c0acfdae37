"""`check_overlap`: open the splits, index the later ones, and stream the earlier ones past them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.overlap import matchfile
from caulk.overlap.arguments import Columns, Progress, cores, names, with_model
from caulk.overlap.comparing import Run, load_targets
from caulk.overlap.matchfile import Write
from caulk.overlap.metrics import read_results
from caulk.overlap.planning import Planner, is_spark_frame
from caulk.overlap.report import OverlapReport
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.verdict import build_report
from caulk.overlap.workers import Workers
from caulk.tables import TableOptions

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
    frame; or images. The first may be an index. With `split`, one of them holds all splits,
    and that column tells them apart.

    The arguments are those of `caulk overlap`, and docs/overlap.md explains each. `near=None`
    turns the search for near-copies off. `progress` is called with a split's name and the share
    of it that has been read.
    """
    plan = Planner(
        wanted=Wanted(
            text=names(text), image=image, id=id, groups=names(group), label=label, split=split
        ),
        settings=Settings(
            normalize=normalize,
            near=None if near is False else near,
            discount_template=discount_template,
            contained=contained,
            min_contained=min_contained,
            semantic_threshold=1 if semantic_threshold is None else semantic_threshold,
        ),
        first_text=names(train_text),
        predictions=predictions,
        score=score,
    )
    _check_usage(splits, plan.wanted, order)
    if drop_from is not None and write_clean is None:
        raise InputError("--drop-from says which split to clean", "add --write-clean DIR")
    on_spark = _wants_spark(splits, engine, master)
    with contextlib.ExitStack() as resources:
        workers = resources.enter_context(Workers(cores(jobs)))
        plan.find(splits, table_options or TableOptions())
        write: Write = len
        if matches is not None:
            inputs = [file for source in plan.sources for file in source.files]
            write = resources.enter_context(matchfile.writing(matches, inputs))
        plan.open(order, resources)
        if on_spark and (plan.index or plan.settings.is_images):
            raise InputError("images and indexes are searched on one machine", "leave out --engine")
        if semantic:
            note = plan.notes.setdefault
            plan.settings = with_model(plan.settings, semantic, semantic_threshold, note)
        plan.check_columns()
        cleaning = None
        if write_clean is not None:
            from caulk.overlap.cleaning import Cleaning

            cleaning = Cleaning(write_clean, drop_from or "train", plan.splits)
        results = list(read_results(plan.splits, predictions, score))
        chances = plan.settle(read_all=not on_spark)
        run = Run(
            wanted=plan.wanted,
            chances=chances,
            workers=workers,
            lists_rows=cleaning is not None and cleaning.from_train,
            on_spark=on_spark,
            master=master,
            format=None if matches is None else matchfile.format_of(matches),
            write=write,
            progress=progress,
        )
        comparisons = run.compare(plan.splits, load_targets(plan.splits, plan.settings, workers))
        cleaned = cleaning.clean(plan.splits, comparisons, run) if cleaning else []
    metrics = [it.by_match(comparisons, plan.skipped) for it in results]
    report = build_report(comparisons, plan.skipped, list(plan.notes))
    if plan.index and plan.index.is_stale:
        stale = f"{plan.index.name} has changed since it was indexed; run caulk index again"
        report = report.replace(incomplete=stale)
    return report.replace(metrics=metrics, cleaned=cleaned)


def _check_usage(splits: Sequence[Any], wanted: Wanted, order: Sequence[str] | None) -> None:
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
    if order is not None and (wanted.split is None or isinstance(order, str)):
        raise InputError("--order is a list of the values of the --split column, and needs one")


def _wants_spark(splits: Sequence[Any], engine: str | None, master: str | None) -> bool:
    if engine not in (None, *_ENGINES):
        raise InputError(f"{engine!r} is not an engine", did_you_mean(engine, _ENGINES))
    if master is not None and engine != "spark":
        raise InputError("--master is the address of a Spark cluster", "add --engine spark")
    return engine == "spark" or (engine is None and is_spark_frame(splits[0]))
