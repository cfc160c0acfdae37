"""A pending operation: a call, an operator, a subscript or a store."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from caulk.flow import containers, sources
from caulk.flow.calls import Call, Callee, CallTable
from caulk.flow.kinds import KIND_OF
from caulk.flow.session import RUN
from caulk.flow.table import is_empty, lookup
from caulk.lineage.clock import clock
from caulk.lineage.frames import Frames
from caulk.lineage.influences import NOTHING, Learned
from caulk.lineage.sites import HOOKED, Place, Site
from caulk.lineage.values import Lineage

Held = tuple[Any, Lineage | None]
NO_KEYWORDS: Mapping[str, Any] = {}


class Op(Call):
    __slots__ = (
        *("site", "inputs", "own", "named", "control", "began", "pending", "finish", "is_user"),
        *("summarised", "tracked", "fresh", "run", "before", "quiet", "callback", "returns"),
        *("entered", "events", "paused", "cleanup", "caller", "files", "given", "read"),
    )
    pending: Callable[[], object]
    """Gives `None` once the operation has returned or raised."""
    finish: Callable[[Op], Lineage | None]

    def __init__(
        self,
        site: Site,
        function: Any,
        args: Sequence[Any],
        inputs: Sequence[Lineage | None],
        kwargs: Mapping[str, Any],
        name: str,
    ) -> None:
        self.site = site
        self.function = function
        self.args = args
        self.inputs = inputs
        self.kwargs = kwargs
        self.name = name
        self.receiver = self.result = self.fetched = None
        self.finished = self.tracked = False
        self.began = clock()
        self.own: Lineage | None = None
        """The lineage of the receiver."""
        self.named: Mapping[str, Lineage | None] = NO_KEYWORDS
        self.control: Learned = NOTHING
        """The decisions under which it runs."""
        self.is_user = False
        """The callee is the user's own code, which reports for itself."""
        self.summarised = False
        """It is the user's own `fit` or `predict`, whose outcome is known without its insides."""
        self.fresh = True
        """The result is a new value, and not one that was fetched from somewhere."""
        self.run: Callable[[], Any] | None = None
        """What to run in place of the call as it was written."""
        self.before: Any = None
        """What a handler kept from before the call."""
        self.quiet: Callable[[str], bool] | None = None
        """Says, by its name, if a function of the user's runs plain while this is pending."""
        self.callback: Callable[[Any], Lineage | None] | None = None
        """Gives the lineage of an argument that the library passes to a function of the user's."""
        self.returns: list[Held] | None = None
        """What the user's functions returned to this operation."""
        self.entered, self.events = 0, -1
        self.paused: list[Site] | None = None
        self.cleanup: Callable[[], None] | None = None
        self.caller: tuple[Frames, dict[Any, Any]] | None = None
        """In a recursion, the frame to go back to."""
        self.files: dict[str, bool] | None = None
        """The files that it opened, and whether to write."""
        self.given: Any = None
        """For a call that nothing describes, what it was given and how that was beforehand."""
        self.read: set[int] | None = None
        """The values whose lineage its handler has asked for, if it must account for them all."""

    def close(self) -> None:
        if self.caller:
            self.caller[0].current = self.caller[1]
        for site in self.paused or ():
            HOOKED[site.index] = RUN.active
        if self.cleanup:
            self.cleanup()

    @property
    def place(self) -> Place:
        return RUN.place(self.site)

    def arguments(self) -> list[Held]:
        self.read = None
        held = list(zip(self.args, self.inputs, strict=True))
        for name, value in self.kwargs.items():
            held.append((value, self.named.get(name)))
        return held

    def lineage(self, value: Any) -> Lineage | None:
        """The lineage of an argument, of the receiver, or of anything else."""
        if self.read is not None:
            self.read.add(id(value))
        if value is self.receiver and value is not None:
            return self.own
        for position, each in enumerate(self.args):
            if each is value and self.inputs[position] is not None:
                return self.inputs[position]
        for name, each in self.kwargs.items():
            if each is value and self.named.get(name) is not None:
                return self.named[name]
        return lookup(value)

    def data(self, value: Any) -> Lineage | None:
        """Likewise, with a container taken as the array that its items would make."""
        lineage = self.lineage(value)
        return lineage if KIND_OF[type(value)] else containers.gather(value, lineage, self.site)

    def rows(self, value: Any, like: Lineage | None = None) -> Lineage | None:
        """Likewise, and data that is new to us becomes a source, or shares the rows of `like`."""
        known = self.data(value)
        lineage = sources.adopted(value, known, self.site, like)
        if value is self.receiver:
            self.own = lineage
        if lineage is not known:
            # Asked again, it must be the same source and not one more.
            self.inputs = [
                lineage if v is value else each
                for v, each in zip(self.args, self.inputs, strict=True)
            ]
            self.named = {
                name: lineage if self.kwargs.get(name) is value else each
                for name, each in self.named.items()
            }
        return lineage

    def gathered(self, *, receiver: bool = True) -> list[tuple[Any, Lineage]]:
        """The receiver and the arguments that have any lineage."""
        held = [(self.receiver, self.own)] if receiver and self.receiver is not None else []
        pairs = [
            (v, containers.gather(v, each, self.site)) for v, each in (*held, *self.arguments())
        ]
        return [(value, each) for value, each in pairs if each is not None and not is_empty(each)]

    @property
    def subject(self) -> Any:
        """What a method is called on, or a function's first argument."""
        return self.receiver if self.receiver is not None else self.argument(0)

    def parameter(self, position: int, *names: str, default: Any = None) -> Any:
        """An argument after the subject, so that `x.f(a)` and `f(x, a)` read alike."""
        for name in names:
            if name in self.kwargs:
                return self.kwargs[name]
        position += self.receiver is None
        return self.args[position] if 0 <= position < len(self.args) else default


Handler = Callable[[Op], Lineage | None]

HANDLERS: CallTable[Handler] = CallTable("caulk.libraries")
handler = HANDLERS.register
"""Registers what gives the lineage of a call's result, after the call."""

PREPARERS: CallTable[Callable[[Op], None]] = CallTable("caulk.libraries")
before = PREPARERS.register
"""Registers what must look at a call, or change it, before it runs."""

WRAPPERS: CallTable[Callee] = CallTable("caulk.libraries")
"""What a library's wrappers count as, which take the names of the user's functions in them."""

OVERRIDDEN: CallTable[bool] = CallTable("caulk.libraries")
"""Methods whose description holds even where the user's subclass has written them."""
