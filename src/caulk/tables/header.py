"""Find the header among a table's first rows, or that there is none."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence

from caulk.data.dates import is_date
from caulk.data.numbers import is_number, undressed
from caulk.tables.cells import fold, is_missing_word

MAX_TITLE_ROWS = 100
SAMPLE_ROWS = 300
UNNAMED = "Unnamed: "

_YEAR = re.compile(r"(19|20)\d\d")


def hits(row: Sequence[str], expect: Collection[str]) -> int:
    """How many of the expected names are in `row`."""
    return len({fold(cell) for cell in row if len(cell) < 200} & {fold(name) for name in expect})


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def find_header(rows: list[list[str]], given: int | None, expect: Collection[str]) -> int | None:
    """The header's position among the first rows: -1 if row 0 is `given`, `None` if it is blank."""
    used = [at for at, row in enumerate(rows) if not is_blank(row)]
    if given is not None or not used:
        return (given or 0) - 1 if used and (not given or given - 1 in used) else None
    filled = {at: sum(bool(cell.strip()) for cell in rows[at]) for at in used}
    candidates = used[:MAX_TITLE_ROWS]
    later = [rows[at] for at in used[len(used) // 2 :]]
    width = Counter(map(len, later)).most_common(1)[0][0]
    in_use = {at for row in later for at, cell in enumerate(row[:width]) if cell.strip()}

    def could_head(at: int) -> bool:
        # pandas and R leave the name of the index column empty.
        named = filled[at] + (0 in in_use and not rows[at][0].strip())
        set_apart = at + 1 < len(rows) and is_blank(rows[at + 1])
        return named >= len(in_use) or (2 * named > len(in_use) and not set_apart)

    by_shape = next(filter(could_head, candidates), used[0])
    by_name = max([by_shape, *candidates], key=lambda at: hits(rows[at], expect))
    if by_name <= by_shape or hits(rows[by_name], expect) > 1:
        return by_name
    # One data cell that happens to read "text" must not turn the rows above it into a title.
    above = [at for at in candidates if at < by_name]
    is_title = is_blank(rows[by_name - 1]) or all(filled[at] < filled[by_name] for at in above)
    return by_name if is_title else by_shape


def is_data(first: Sequence[str], body: Sequence[Sequence[str]], expect: Collection[str]) -> bool:
    """Whether a table's first row is like the rows below it, so that there is no header."""
    first = [cell.strip() for cell in first]
    body = [row for row in body if not is_blank(row) and [it.strip() for it in row] != first]
    if (
        not body
        or hits(first, set(expect) - set(numbered(len(first))))
        or _is_scale(first, body[0])
    ):
        return False
    votes = 0
    for name, column in zip(first, itertools.zip_longest(*body, fillvalue=""), strict=False):
        cells = [cell.strip() for cell in column]
        kinds = Counter(map(_kind, cells))
        kind, values = _kind(name), len(cells) - kinds["missing"]
        if kind == "text" and name not in cells and 2 * kinds["text"] < values:
            return False
        if kind == "missing":
            votes -= not name and not kinds[kind]
        elif kind != "text":
            votes += 1 if kinds[kind] else -1
        elif name in cells:
            votes += len(cells) < 10 or 2 * len(set(cells)) <= len(cells)
        else:
            # A word that no row repeats says nothing, unless the other rows all repeat theirs.
            votes -= 10 * len(set(cells)) <= len(cells)
    return votes > 0


def _kind(cell: str) -> str:
    if is_missing_word(cell) or cell in ("?", ".", "#DIV/0!", "#VALUE!"):
        return "missing"
    if is_number(undressed(cell)[0]):
        return "year" if _YEAR.fullmatch(cell) else "number"
    return "date" if is_date(cell) else "text"


def _is_scale(row: Sequence[str], below: Sequence[str] = ()) -> bool:
    """Whether the row's numbers name columns: pandas' 0, 1, 2, or years, or wavelengths."""
    names = [cell.strip() for cell in row if cell.strip().replace(".", "", 1).isdecimal()]
    is_count = names == [str(at) for at in range(len(names))]
    if is_count and (len(names) >= 3 or names == list(filter(None, row))):
        return bool(names)
    steps = {round(b - a, 6) for a, b in itertools.pairwise(map(float, names))}
    is_steady = len(names) >= 3 and (min(steps) > 0 or max(steps) < 0)
    return is_steady and (len(steps) == 1 or len(names) >= 8) and not _is_scale(below)


def numbered(width: int) -> list[str]:
    """What the columns are called where there is no header."""
    return [str(at + 1) for at in range(width)]


def name_columns(header: Sequence[str]) -> tuple[list[str], frozenset[str]]:
    """Distinct names for the header's cells, and those names that the header repeats."""
    given = [cell.strip().strip("\ufeff") or f"{UNNAMED}{at}" for at, cell in enumerate(header)]
    counts, names = Counter(given), dict[str, str]()
    for name in given:
        spares = (f"{name}.{number}" for number in itertools.count(1))
        free = (it for it in spares if it not in counts and it not in names)
        names[next(free) if name in names else name] = name
    return list(names), frozenset(name for name, count in counts.items() if count > 1)
