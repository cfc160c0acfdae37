"""Draw where in each recording the test windows overlap training windows."""

from __future__ import annotations

from typing import Any

import numpy as np

from caulk.core.errors import InputError, require
from caulk.core.files import PLOT_STAMP, OutputFile
from caulk.core.plaintext import printable
from caulk.data.intervals import Array, Spans
from caulk.splits.arguments import positive_number
from caulk.splits.audit import audit_split
from caulk.splits.report import AuditReport
from caulk.splits.windows import NANOSECONDS
from caulk.splits.wording import percent

__all__ = ["plot_temporal_leakage"]

_MAX_ROWS = 300
_COLUMNS = 1500
_INCHES_A_ROW = 0.13
_TRAIN, _CLEAN = "#d9d9d9", "#2b7bba"
_SEVERITY = ["#fdc776", "#e8552d", "#7f0000"]


def plot_temporal_leakage(
    train_idx: Any,
    test_idx: Any,
    sample_range: Any,
    recording: Any = None,
    fs: float | None = None,
    show: bool = False,
    *,
    subject: Any = None,
    session: Any = None,
    ax: Any = None,
) -> Any:
    """Draw a row for each recording, and return the matplotlib axes.

    Test windows are coloured by the share of them that training windows cover. With `fs`, the
    samples a second, time is in seconds. Past 300 recordings, the leakiest 300 are drawn.
    """
    rate = None if fs is None else positive_number(fs, "fs")
    report = audit_split(train_idx, test_idx, subject, session, sample_range, recording)
    if report.temporal_stats is None:
        raise InputError(f"there is nothing to plot: {report.incomplete or 'no sample_range'}")
    pyplot = require("matplotlib.pyplot", "plotting")
    ax = _draw(report, rate, ax, pyplot.figure)
    if show:
        pyplot.show()
    return ax


def _save(report: AuditReport, file: OutputFile) -> None:
    """Write the plot to a file, without touching pyplot's backend or figures."""
    ax = _draw(report, None, None, require("matplotlib.figure", "--plot").Figure)
    # By this stamp a later run knows that it may replace the file.
    stamp = {"metadata": {"Creator": PLOT_STAMP}}
    if (format := file.name.rpartition(".")[2].lower()) in ("jpg", "jpeg"):
        stamp = {"pil_kwargs": {"comment": PLOT_STAMP}}
    with file.replacing() as scratch:
        ax.figure.savefig(scratch, format=format, dpi=130, **stamp)


def _draw(report: AuditReport, fs: float | None, ax: Any, new_figure: Any) -> Any:
    from matplotlib import colors, patches, ticker

    stats = report.temporal_stats
    assert stats
    train, test, shares = stats._train, stats._test, stats._shares(stats._test)
    scopes = np.union1d(train.scope[train.heads], test.scope[test.heads])
    leaked = np.bincount(test.scope, shares, int(scopes.max()) + 1)[scopes]
    shown = np.sort(scopes[np.argsort(-leaked, kind="stable")[:_MAX_ROWS]])
    parts = [[train.in_scope(scope), test.in_scope(scope)] for scope in shown]
    firsts = np.array([min(side.start[0] for side in part if len(side)) for part in parts])
    lasts = np.array([max(side.end.max() for side in part if len(side)) for part in parts])
    # Recordings that lie far apart on one clock would each shrink to a sliver.
    relative = report._kind != "number" or lasts.max() - firsts.min() > 4 * (lasts - firsts).max()
    origins = firsts if relative else np.full(len(firsts), firsts.min())
    extent = (lasts - origins).max()

    grid = np.full((len(shown), _COLUMNS), np.nan)
    offsets = np.searchsorted(test.scope, shown)
    for row, (trained, tested), origin, offset in zip(grid, parts, origins, offsets, strict=True):
        own = shares[offset : offset + len(tested)]
        _paint(row, trained.merged(), origin, extent, -2.0)
        _paint(row, tested, origin, extent, np.where(own > 0, own, -1.0))

    if ax is None:
        height = 2.2 + len(shown) * (_INCHES_A_ROW if len(shown) > 20 else 0.25)
        ax = new_figure(figsize=(10, height), layout="constrained").add_subplot()
    unit = NANOSECONDS if report._kind != "number" else fs or 1
    left = 0 if relative else origins[0] / unit
    place = {
        "aspect": "auto",
        "interpolation": "nearest",
        "extent": (left, left + extent / unit, len(shown) - 0.5, -0.5),
    }
    severity = colors.LinearSegmentedColormap.from_list("severity", _SEVERITY)
    image = ax.imshow(np.where(grid > 0, grid, np.nan), cmap=severity, vmin=0, vmax=1, **place)
    plain = colors.ListedColormap([_TRAIN, _CLEAN])
    ax.imshow(np.where(grid < 0, grid, np.nan), cmap=plain, vmin=-2, vmax=-1, **place)
    ax.hlines(np.arange(1, len(shown)) - 0.5, *ax.get_xlim(), color="white", linewidth=1)

    names = ["all rows"] if report._clocks is None else report._clocks[shown]
    labels = [printable(str(name))[:40] for name in names]
    ax.set_yticks(range(len(shown)), labels, fontsize=7 if len(shown) > 20 else 9, parse_math=False)
    ax.set_ylabel(report.clock_scope or "")
    since = " from each recording's first window" if relative else ""
    ax.set_xlabel(("time (s)" if fs or report._kind != "number" else "time") + since)
    ax.tick_params(top=len(shown) > 40, labeltop=len(shown) > 40)
    title = f"{percent(stats.overlap_rate)} of {stats.n_test:,} test windows overlap a train window"
    if len(shown) < len(scopes):
        title += f"\n(the {len(shown)} leakiest of {len(scopes):,} recordings)"
    ax.set_title(title)
    key = [
        patches.Patch(color=_TRAIN, label="train"),
        patches.Patch(color=_CLEAN, label="clean test"),
    ]
    ax.legend(handles=key, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    inches = ax.figure.get_figheight()
    bar = ax.inset_axes((1.03, max(0, 1 - 2.6 / inches), 0.02, min(0.5, 1.8 / inches)))
    ax.figure.colorbar(image, cax=bar, format=ticker.PercentFormatter(1), label="covered by train")
    return ax


def _paint(row: Array, spans: Spans, origin: float, extent: float, values: Any) -> None:
    """Give each pixel the highest value of the spans that reach it."""
    scale = _COLUMNS / extent
    first = np.minimum(((spans.start - origin) * scale).astype(np.intp), _COLUMNS - 1)
    stop = np.clip(np.ceil((spans.end - origin) * scale).astype(np.intp), first + 1, _COLUMNS)
    # Any run of pixels is two blocks of a power of two, so long windows cost no more than short.
    level = np.log2(stop - first).astype(np.intp)
    blocks = np.full((_COLUMNS.bit_length(), _COLUMNS), -np.inf)
    np.maximum.at(blocks, (level, first), values)
    np.maximum.at(blocks, (level, stop - (1 << level)), values)
    for upper in range(len(blocks) - 1, 0, -1):
        half = 1 << (upper - 1)
        np.maximum(blocks[upper - 1], blocks[upper], out=blocks[upper - 1])
        np.maximum(blocks[upper - 1, half:], blocks[upper, :-half], out=blocks[upper - 1, half:])
    np.fmax(row, np.where(np.isinf(blocks[0]), np.nan, blocks[0]), out=row)
