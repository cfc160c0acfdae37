"""Lineage for values that are put together from parts: concatenations, stacks and windows."""

from __future__ import annotations

from collections.abc import Sequence

from caulk.core.lazy import np
from caulk.flow import parallel, sources
from caulk.flow.kinds import MOST_COLUMNS, as_one_row
from caulk.flow.session import RUN
from caulk.lineage.influences import MISSING, Learned, merge_all, merged, restricted, spread
from caulk.lineage.rows import Copies, Joined, Rows, Window
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, PLAIN, Ancestry, Lineage, blend, new_column
from caulk.record.rows import NO_ROWS, RowSet

_FEWEST_WINDOWS = 8

_MOST_JOINED = 4
"""More parts than this are batches or single rows, and not sets that were merged."""


def with_copies(rows: Rows, site: Site) -> Rows:
    """`rows`, with a way to tell them apart if some of them are repeated."""
    apart = rows.copies.rows if rows.copies else rows
    # Those that are repeated within a loader's batch stay on one side of the split.
    if apart.set.size < len(rows) and (rows.ids >= 0).all() and rows.split is None:
        new = RUN.ledger.new_rows(len(rows))
        first = new.take(np.unique(rows.ids, return_index=True)[1]).set if RUN.fix else NO_ROWS
        test = rows.filter
        rows = Rows(rows.ids, rows.picked, rows.windows, Copies(site, new, new.set, first))
        rows.filter = test
    return rows


def _same_column(ancestries: Sequence[Ancestry], parts: Sequence[Rows]) -> Ancestry:
    """One column out of its stretches. An influence on some of them reaches only their rows."""
    first = ancestries[0]
    if all(ancestry.learned == first.learned for ancestry in ancestries):
        joined = blend(ancestries)
    else:
        common = {i for i, rows in first.learned.items() if rows is None}
        for ancestry in ancestries:
            common = {i for i in common if ancestry.learned.get(i, True) is None}
        joined = blend(
            ancestry._replace(
                learned={**restricted(ancestry.learned, rows), **dict.fromkeys(common)}
            )
            for ancestry, rows in zip(ancestries, parts, strict=True)
        )
    if joined.column is None and all(ancestry.column for ancestry in ancestries):
        return joined._replace(column=first.column)
    return joined


def end_to_end(
    parts: Sequence[Lineage], site: Site, columns: Sequence[Sequence[Ancestry]] | None = None
) -> Lineage:
    """The rows of `parts`, one after another. `columns` gives each part's, already lined up."""
    each = [part.rows for part in parts if part.rows is not None]
    rows = Rows.concatenate(each)
    if len(each) > 1 and not parts[0].ancestry.role and len(rows) > 1:
        rows = with_copies(rows, site)
        if len(each) <= _MOST_JOINED:
            rows.joined = Joined(site, RowSet.union(part.set for part in each[1:]))
    if columns is None and len({len(part.columns or ()) for part in parts}) == 1:
        columns = [part.columns or () for part in parts]
    axis = max(parts[0].axis, 0)
    if not columns or not columns[0]:
        return Lineage(_same_column([part.ancestry for part in parts], each), rows=rows, axis=axis)
    if all(ancestries is columns[0] for ancestries in columns):
        return parts[0].but(rows=rows, axis=axis, index=None, counted=None)
    joined = tuple(_same_column(ancestries, each) for ancestries in zip(*columns, strict=True))
    return Lineage(None, rows=rows, axis=axis, columns=joined, site=parts[0].site)


def column_ancestries(part: Lineage | None, width: int, rows: Rows | None) -> list[Ancestry]:
    """An ancestry for each of the `width` columns that `part` adds beside `rows`."""
    if part is None:
        return [new_column(PLAIN) for _ in range(width)]
    part = parallel.beside(part, rows)
    known = part.columns is not None and len(part.columns) == width
    ancestries = list(part.columns or ()) if known else [part.ancestry] * width
    if not known and width > 1 and part.ancestry.column is not MISSING:
        # Which of several cells went into which of these columns is not known.
        whole = part.ancestry
        is_known = len(whole.origin) == 1 or bool(whole.column and whole.column.is_mixture)
        ancestries = [new_column(ancestry, same_row=is_known) for ancestry in ancestries]
    if rows is not None and part.rows is not None and not part.rows.same(rows):
        return [new_column(ancestry, same_row=False) for ancestry in ancestries]
    return ancestries


def _beside(parts: Sequence[Lineage], lead: Lineage) -> Ancestry:
    return blend(parallel.beside(part, lead.rows).ancestry for part in parts)


def widened(parts: Sequence[Lineage | None], widths: Sequence[int], site: Site) -> Lineage | None:
    """The columns of `parts`, side by side."""
    present = [part for part in parts if part is not None]
    if not present:
        return None
    lead = next((part for part in present if part.rows is not None), present[0])
    if sum(widths) > MOST_COLUMNS:
        return Lineage(_beside(present, lead), rows=lead.rows, site=site)
    ancestries = [
        t for p, n in zip(parts, widths, strict=True) for t in column_ancestries(p, n, lead.rows)
    ]
    axis = ONE_ROW if lead.axis == ONE_ROW else 0
    return Lineage(None, rows=lead.rows, axis=axis, columns=tuple(ancestries), site=site)


def side_by_side(parts: Sequence[Lineage | None]) -> Lineage | None:
    """Values that belong together, such as the fields of a record."""
    present = [part for part in parts if part is not None]
    if not present:
        return None
    lead = max(present, key=lambda part: len(part.rows) if part.rows is not None else -1)
    return lead.bare(ancestry=_beside(present, lead), over=lead.over)


def _window_of(rows: Rows, site: Site) -> Window | None:
    """The timeline that `rows` are a stretch of."""
    if rows.start is not None and rows.parent is not None:
        return Window(rows.parent, len(rows), rows.picked or site)
    source = RUN.ledger.source_of(rows.first)
    if source and rows.last - rows.first + 1 == len(rows):
        return Window(source.rows, len(rows), site)
    return None


def _as_windows(spans: Sequence[Rows], site: Site) -> Rows | None:
    width = len(spans[0])
    if not width or any(len(span) != width for span in spans):
        return None
    # The first may be padded.
    if not (window := _window_of(spans[0], site) or _window_of(spans[-1], site)):
        return None
    parents = {id(span.parent): span for span in spans if span.parent is not None}
    others = [_window_of(span, site) for span in list(parents.values())[1:512]]
    windows = (window, *filter(None, others)) if width > 1 else ()
    return Rows(np.array([span.last for span in spans]), window.timeline.picked, windows)


def _is_whole_source(rows: Rows) -> bool:
    source = RUN.ledger.source_of(rows.first)
    return source is not None and source.rows is rows


def _without_own_statistics(window: Lineage) -> Ancestry:
    """A window that is scaled by its own mean has learned from no other."""
    ancestry, rows = window.ancestry, window.rows
    own = [i for i in ancestry.learned if i.kind == "statistic" and rows and i.rows == rows.set]
    learned = {i: reached for i, reached in ancestry.learned.items() if i not in own}
    return ancestry._replace(learned=learned) if own else ancestry


def _shared(parts: Sequence[Lineage]) -> Learned:
    return {i: rows for i, rows in parts[0].learned.items() if i in parts[-1].learned}


def _are_shifted(parts: Sequence[Lineage]) -> bool:
    """They are predictions for the same rows, of which some were delayed or smoothed."""
    spans = [part.rows for part in parts if part.rows and part.many_rows and part.ancestry.role]
    if len(spans) < len(parts) or len({len(span) for span in spans}) > 1:
        return False
    return spans[0].set.size > 1 and RowSet.union(e.set for e in spans).size <= len(spans[0])


def stacked(
    parts: Sequence[Lineage | None], site: Site, *, fewest_windows: int = _FEWEST_WINDOWS
) -> Lineage | None:
    """The array whose items have these lineages."""
    parts = [part and as_one_row(part) for part in parts]
    present = [part for part in parts if part is not None]
    if not present:
        return None
    spans = [part.rows for part in present if part.rows is not None]
    if any(part.ancestry.scores for part in present):
        return Lineage(blend(part.ancestry for part in present))
    if not spans:
        return _stacked_summaries(present, len(parts), site)
    if len(spans) > 1 and (all(span.same(spans[0]) for span in spans) or _are_shifted(present)):
        lead = next(part for part in present if part.rows is not None)
        if lead.axis == ONE_ROW and len(parts) <= MOST_COLUMNS:
            return widened(parts, [1] * len(parts), site)
        axis = ONE_ROW if lead.axis == ONE_ROW else lead.axis + 1
        fullest = spans[0] if spans[0] is spans[-1] else max(spans, key=lambda span: span.set.size)
        return Lineage(blend(part.ancestry for part in present), rows=fullest, axis=axis)
    if len(spans) < len(parts):
        return _partly_known(parts, present, spans, site)
    if len(spans) == 1 and (fewest_windows > 1 or len(spans[0]) == 1):
        return present[0].bare(axis=ONE_ROW if len(spans[0]) == 1 else present[0].axis + 1)
    if all(len(span) == 1 for span in spans):
        rows = end_to_end(present, site)
        return rows.but(axis=0)
    if not present[0].ancestry.role and all(map(_is_whole_source, spans[:64])):
        # Each item, an image say, was taken for a table of its own.
        return Lineage(Ancestry(_shared(present) if len(present) > 1 else {}))
    if len(spans) >= fewest_windows and (windows := _as_windows(spans, site)):
        # A window's cells are earlier rows than its target, so it descends from none of its own.
        ancestry = new_column(blend(map(_without_own_statistics, present)), same_row=False)
        return Lineage(ancestry, rows=windows)
    whole = end_to_end(present, site)
    return Lineage(whole.ancestry, over=whole.rows)


def _partly_known(
    parts: Sequence[Lineage | None], present: Sequence[Lineage], spans: Sequence[Rows], site: Site
) -> Lineage | None:
    if len(spans) == 1 or any(len(span) > 1 for span in spans):
        return side_by_side(present)
    unfilled = Rows(np.array([-1]))
    rows = Rows.concatenate([p.rows if p and p.rows is not None else unfilled for p in parts])
    known = end_to_end([part for part in present if part.rows is not None], site)
    # The other items have no row, but may have learned from some.
    others = merge_all(part.learned for part in present if part.rows is None)
    return Lineage(known.ancestry.plus(others), rows=rows)


def _stretch_of(rows: Rows) -> Rows:
    """A window and its target, which may overlap, as the one stretch that they cover."""
    if rows.start is not None or len(rows) == rows.last - rows.first + 1:
        return rows
    covered = rows.set
    is_stretch = covered.bits.bit_length() == covered.size
    return Rows(range(covered.start, covered.start + covered.size)) if is_stretch else rows


def _is_growing(spans: Sequence[Rows]) -> bool:
    lengths = [len(span) for span in spans]
    is_steady = lengths == sorted(lengths) and len(set(lengths)) >= _FEWEST_WINDOWS
    return is_steady and spans[0].set.within(spans[-1].set)


def _stacked_summaries(parts: Sequence[Lineage], count: int, site: Site) -> Lineage:
    overs = [part.over for part in parts if part.over is not None]
    if len(overs) == count >= _FEWEST_WINDOWS and not overs[0].same(overs[-1]):
        if windows := _as_windows([*map(_stretch_of, overs)], site):
            # Each item is the features of one window, and its own statistics are no influence.
            return Lineage(new_column(Ancestry(_shared(parts))), rows=windows)
        if _is_growing(overs):
            # Each item has seen more rows than the last, and which row it is for is not known.
            lost = sources.unknown_step(site, "statistics of a window that grows")
            return Lineage(Ancestry(merged(_shared(parts), lost)))
    return Lineage(blend(part.ancestry for part in parts), over=all_over(parts))


def all_over(parts: Sequence[Lineage]) -> Rows | None:
    """The rows behind parts without positions: summaries of the same rows, or packed batches."""
    overs = [part.over for part in parts if part.over is not None]
    if all(each.same(overs[0]) for each in overs):
        return next(iter(overs), None)
    are_batches = all(part.over and (part.ancestry.role or part.ancestry.origin) for part in parts)
    return Rows.concatenate(overs) if are_batches else None


def filled(target: Ancestry, new: Ancestry, rows: Rows | None) -> Ancestry:
    """A column after `new` was written into some of its `rows`."""
    learned = restricted(new.learned, rows) if rows is not None else spread(new.learned, None)
    is_loaded = target.column is not None and target.column.loaded and not target.role
    joined = blend([target, new._replace(learned=learned)])
    role = target.role if is_loaded else max(target.role, new.role)
    return joined._replace(role=role, column=target.column or new.column)


def overlap(parts: Sequence[RowSet]) -> bool:
    return any(part & parts[0] for part in parts[1:])
