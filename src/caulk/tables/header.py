"""Finding the header among a table's first rows, and a column among its names."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from caulk.core.errors import InputError, did_you_mean

MAX_TITLE_ROWS = 100
UNNAMED = "Unnamed: "

_SEPARATORS = re.compile(r"[\s_\-\ufeff\u200b]+")


def fold(name: str) -> str:
    """What is left of a name when case, spaces, hyphens and underscores are set aside."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def hits(row: Sequence[str], expect: Collection[str]) -> int:
    """How many of the expected names are in `row`."""
    return len({fold(cell) for cell in row if len(cell) < 200} & {fold(name) for name in expect})


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def find_header(rows: Sequence[Sequence[str]], expect: Collection[str]) -> int | None:
    """The position of the header among the first rows, or `None` if they are all blank."""
    used = [at for at, row in enumerate(rows) if not is_blank(row)]
    if not used:
        return None
    filled = {at: sum(bool(cell.strip()) for cell in rows[at]) for at in used}
    candidates = used[:MAX_TITLE_ROWS]
    later = [rows[at] for at in used[len(used) // 2 :]]
    width = Counter(map(len, later)).most_common(1)[0][0]
    in_use = {at for row in later for at, cell in enumerate(row[:width]) if cell.strip()}
    usual = len(in_use)

    def could_head(at: int) -> bool:
        row = rows[at]
        # pandas and R leave the name of the index column empty.
        named = filled[at] + (0 in in_use and not row[0].strip())
        if named >= usual:
            return True
        set_apart = at + 1 < len(rows) and is_blank(rows[at + 1])
        return 2 * named > usual and not set_apart

    by_shape = next((at for at in candidates if could_head(at)), used[0])
    if not expect:
        return by_shape
    scores = {at: hits(rows[at], expect) for at in candidates}
    by_name = max(candidates, key=lambda at: scores[at])
    if scores[by_name] <= scores[by_shape] and (by_name >= by_shape or not scores[by_name]):
        return by_shape
    if by_name <= by_shape:
        return by_shape if scores[by_shape] == scores[by_name] else by_name
    # One data cell that happens to read "text" must not turn the rows above it into a title.
    above = [at for at in candidates if at < by_name]
    is_title = is_blank(rows[by_name - 1]) or all(filled[at] < filled[by_name] for at in above)
    return by_name if is_title or scores[by_name] > 1 else by_shape


def title_note(name: str, rows: Sequence[Sequence[str]], header: int) -> list[str]:
    """The note that says which rows were passed over, if any held something."""
    titles = [row for row in rows[:header] if not is_blank(row)]
    if not titles:
        return []
    first = " ".join(" ".join(titles[0]).split())[:40]
    return [
        f"{name}: row {header + 1} was read as the header, and what is above it ({first!r}) "
        "as a title; --header-row sets another"
    ]


def name_columns(header: Sequence[str]) -> tuple[list[str], frozenset[str]]:
    """Distinct names for the header's cells, and those names that the header repeats."""
    given = [cell.strip().strip("\ufeff") or f"{UNNAMED}{at}" for at, cell in enumerate(header)]
    taken, names = set(given), []
    seen: Counter[str] = Counter()
    for name in given:
        unique = name
        if seen[name]:
            while (unique := f"{name}.{seen[name]}") in taken:
                seen[name] += 1
            taken.add(unique)
        seen[name] += 1
        names.append(unique)
    return names, frozenset(name for name, count in seen.items() if count > 1)


class Columns:
    """Looking a column up by name, for tables and streams alike."""

    name: str
    columns: list[str]
    repeated: frozenset[str] = frozenset()

    def get(self, column: str) -> str | None:
        """The table's own spelling of `column`, or `None`. Case and separators are ignored."""
        column = str(column)
        if column in self.repeated:
            raise InputError(
                f"{self.name} has more than one column named {column!r}", hint="rename one of them"
            )
        if column in self.columns:
            return column
        for same in (str.casefold, fold):
            found = [name for name in self.columns if same(name) == same(column)]
            if len(found) > 1:
                raise InputError(
                    f"{column!r} could mean {found[0]!r} or {found[1]!r} in {self.name}",
                    hint="spell it as the header does",
                )
            if found:
                return self.get(found[0])
        return None

    def find(self, column: str, *, role: str = "") -> str:
        """Like `get`, but a missing column is an error that suggests the nearest name."""
        found = self.get(column)
        if found is None:
            raise InputError(
                f"{role} column {column!r} is not in {self.name}".lstrip(),
                hint=did_you_mean(column, (name[:60] for name in self.columns)) + self._doubt(),
            )
        return found

    def _doubt(self) -> str:
        """What else may explain a missing column, as the end of a hint."""
        return ""
