"""What a repair works with: some leaks in one file, and what the run saw of its calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import libcst as cst

from caulk.fix import syntax
from caulk.fix.editing import Edit, Source, Statement
from caulk.fix.leaks import Leak
from caulk.fix.syntax import Expression
from caulk.record.replay import Argument, Call, Spot, spot_of
from caulk.record.schema import Place, Record

SPLITTER = "train_test_split"
MODEL_SELECTION = "sklearn.model_selection"
FOLDERS = ("cross_val_score", "cross_validate", "cross_val_predict")


class Split(NamedTuple):
    """`X_train, X_test, y_train, y_test = train_test_split(X, y)`"""

    statement: Statement
    call: cst.Call
    arrays: Sequence[Expression]
    train: Sequence[str]
    test: Sequence[str]

    @classmethod
    def of(cls, statement: Statement) -> Split | None:
        targets, call = syntax.assignment(statement) or ((), None)
        if not isinstance(call, cst.Call) or syntax.called(call) != SPLITTER:
            return None
        arrays, sides = syntax.positional(call), [*map(syntax.text, targets)]
        is_whole = len(sides) == 2 * len(arrays) and not any(each.star for each in call.args)
        return cls(statement, call, arrays, sides[::2], sides[1::2]) if is_whole else None


def rows_of(code: str, form: str, positions: str) -> str:
    """The code that takes these positions, or this slice, from data of this form."""
    if form == "list" and ":" not in positions:
        return f"[{code}[i] for i in {positions}]"
    return f"{code}{'.iloc' * (form == 'pandas')}[{positions}]"


@dataclass
class Case:
    leaks: Sequence[Leak]
    source: Source
    record: Record
    calls: Mapping[Spot, Call]
    edit: Edit = field(init=False)
    options: dict[str, Any] = field(default_factory=dict)
    """For the run that is to prove the repair."""

    def __post_init__(self) -> None:
        self.edit = Edit(self.source)

    @property
    def causes(self) -> list[Place]:
        return [*dict.fromkeys(leak.cause.place for leak in self.leaks if leak.cause)]

    def cause_line(self) -> Statement:
        return self.source.statement(self.leaks[0].finding.locations[0])

    def seen(self, call: cst.Call) -> Call:
        """How `call` ran."""
        line = self.source.line_of(call)
        for each in self.calls.values():
            place = Place(each.spot[0][0], each.spot[0][2], each.spot[0][1])
            if each.name == syntax.called(call) and place.file == self.source.name:
                if self.source.number(place) == line and len(each.arguments) == len(call.args):
                    return each
        raise syntax.NoPatchError

    def calls_at(self, place: Place) -> list[cst.Call]:
        seen = self.calls.get(spot_of(place))
        found = self.source.calls(place, seen.name) if seen else []
        if not found:
            raise syntax.NoPatchError
        return found

    def splits(self) -> list[Split]:
        return [split for each in self.source.statements if (split := Split.of(each))]

    def next_split(self, after: Statement) -> tuple[Statement, Split] | None:
        """The first split below, and its neighbour that holds `after`."""
        for outer in self.source.around(after):
            block = self.source.block(outer)
            for each in block[block.index(outer) + 1 :]:
                if split := Split.of(each):
                    return outer, split
        return None

    def split_of_score(self) -> Split:
        """The one that held out the scored rows."""
        split = Split.of(self.source.statement(self.leaks[0].judged.score.split))
        if split is None:
            raise syntax.NoPatchError
        return split

    def forms(self, split: Split) -> list[Argument]:
        return list(self.seen(split.call).arguments[: len(split.arrays)])

    def dealt_by_rows(self, split: Split, train: str, test: str) -> list[str]:
        """Lines that do the work of `split`, given the positions of each side."""
        return [
            f"{one}, {other} = "
            + ", ".join(rows_of(syntax.atom(array), each.form, side) for side in (train, test))
            for one, other, array, each in zip(
                split.train, split.test, split.arrays, self.forms(split), strict=True
            )
        ]
