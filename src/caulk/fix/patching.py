"""Try the repairs one kind of leak at a time, and keep those that a run proves."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from caulk.core.findings import Finding
from caulk.fix.editing import Line, Source
from caulk.fix.files import Change, is_newer
from caulk.fix.leaks import Leak, leaks_of
from caulk.fix.repairs import Repair, repairs_for
from caulk.fix.repairs.case import Case
from caulk.fix.runs import Run, Runner
from caulk.fix.syntax import NoPatchError
from caulk.judge.findings import line_of
from caulk.judge.report import columns_of
from caulk.judge.verdicts import Judged
from caulk.record.replay import Plan
from caulk.record.schema import Choice, Preprocessing, Resampling

_MOST_TRIES = 8
Changes = Mapping[str, Change]


def _is_now(old: Line | None, new: Line | None, changes: Changes) -> bool:
    if old is None or new is None or (old.file, old.cell) != (new.file, new.cell):
        return old is None and new is None
    if old.file not in changes:
        return old.line == new.line
    return new.line in changes[old.file].lines_now(old.cell or 0, old.line or 0)


def counterpart(judged: Judged, before: Run, after: Run, changes: Changes) -> Judged | None:
    """The score that the patched code reports in the place of `judged`."""
    score = judged.score

    def shown_there(run: Run, moved: Changes) -> list[Judged]:
        return [
            each
            for each in run.judged
            if each.score.metric == score.metric
            and _is_now(score.reported_at, each.score.reported_at, moved)
        ]

    def is_alike(each: Judged, moved: Changes) -> bool:
        place = each.score.place
        return _is_now(score.place, place, moved) and _is_now(
            score.place.caller, place.caller, moved
        )

    found = shown_there(after, changes)
    if alike := [each for each in found if is_alike(each, changes)]:
        # One line may print the training score and the test score.
        earlier = [each for each in shown_there(before, {}) if is_alike(each, {})]
        return alike[earlier.index(judged)] if len(alike) == len(earlier) else alike[-1]
    return found[-1] if found else None


def _is_same(old: Finding, new: Finding, changes: Changes) -> bool:
    one, other = old.locations[0], new.locations[0]
    if (old.rule, columns_of(old)) != (new.rule, columns_of(new)):
        return False
    return (
        bool(columns_of(old))
        or _is_now(one, other, changes)
        or (one.file, one.code) == (other.file, other.code)
    )


def _steps(judged: Judged) -> set[str]:
    learners = (e for e in judged.score.history if isinstance(e, Preprocessing | Resampling))
    return {each.what for each in learners}


def _alarms(run: Run) -> list[Finding]:
    return [each for each in run.report.findings if each.severity != "note"]


@dataclass
class Patch:
    run: Run
    """That of the patched code."""
    changes: dict[str, Change] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Why the repairs that were tried are not offered."""


class Patcher:
    def __init__(self, runner: Runner, first: Run, wanted: Sequence[Finding], began: int) -> None:
        self._runner, self._first, self._wanted, self._began = runner, first, wanted, began
        self.patch = Patch(first)
        self._options: dict[str, object] = {}
        self._tried: set[tuple[Repair, str, str | None]] = set()
        self._tries = 0

    def is_repaired(self, finding: Finding) -> bool:
        now = _alarms(self.patch.run)
        return not any(_is_same(finding, each, self.patch.changes) for each in now)

    def _groups(self) -> Iterator[tuple[Sequence[Repair], list[Leak]]]:
        """The leaks that are left, by their repairs and their file."""
        run, changes = self.patch.run, self.patch.changes
        keys = {
            line_of(e) for e in _alarms(run) if any(_is_same(w, e, changes) for w in self._wanted)
        }
        leaks = [e for judged in run.lines[::-1] for e in leaks_of(judged, run) if e.key in keys]
        # Made-up rows go first, since no other repair can tell which side they are on.
        leaks.sort(key=lambda leak: not leak.makes_rows)
        # Where they cannot be repaired together, some of them may still be.
        for is_alone in (False, True):
            groups: dict[object, list[Leak]] = {}
            for leak in leaks:
                own = leak.key if is_alone or isinstance(leak.cause, Choice) else leak.key[0]
                groups.setdefault((repairs_for(leak), own), []).append(leak)
            yield from ((repairs_for(group[0]), group) for group in groups.values())

    def _content(self, name: str) -> bytes:
        if name in self.patch.changes:
            return self.patch.changes[name].after
        if os.path.isabs(name) or not os.path.isfile(name):
            raise NoPatchError
        if is_newer(name, self._began):
            self.patch.failures.append(f"{name} has changed since caulk fix began")
            raise NoPatchError
        return Path(name).read_bytes()

    def _flaw(self, run: Run, leaks: Sequence[Leak], step: Changes) -> str | None:
        before = self.patch.run
        if run.failure:
            return f"the patched code did not finish ({run.failure})"
        for finding in _alarms(run):
            # A larger leak hides what the data shows, so that may come to light only now.
            if not columns_of(finding) and not any(
                _is_same(e, finding, step) for e in _alarms(before)
            ):
                return f"the patched code has a new finding, {finding.rule}"
        for judged in before.lines:
            now = counterpart(judged, before, run, step)
            own = [leak.finding for leak in leaks if leak.judged is judged]
            if (own or judged.verdict in ("clean", "leaked")) and (
                now is None or now.verdict in ("unchecked", "training")
            ):
                return f"the patched code has no held-out score in place of {judged.score.place}"
            is_same_call = now and now.score.place.code == judged.score.place.code
            if (
                now
                and is_same_call
                and _steps(judged) - _steps(now)
                and all(e.cause for e in leaks)
            ):
                return "the patch would have dropped a step that the model depends on"
            left = leaks_of(now, run) if now and own else []
            if any(
                _is_same(old, each.finding, step)
                for old in own
                for each in left
                if each.finding.severity != "note"
            ):
                return "the leak was still there in the patched code"
        return None

    def _try(
        self, repair: Repair, leaks: Sequence[Leak], check: Callable[[Patch], str | None]
    ) -> bool:
        name, patch = leaks[0].finding.locations[0].file, self.patch
        try:
            content = self._content(name)
            case = Case(leaks, Source(name, content), patch.run.record, patch.run.calls)
            done, after = repair(case), case.edit.content()
        except NoPatchError:
            return False
        except Exception as error:
            # The prices must not be lost to a shape of code that a repair did not expect.
            patch.failures.append(f"caulk failed to write one ({type(error).__name__})")
            return False
        if (
            attempt := (repair, name, case.edit.summary())
        ) in self._tried or self._tries >= _MOST_TRIES:
            return False
        self._tried.add(attempt)
        self._tries += 1
        first = patch.changes[name].before if name in patch.changes else content
        changes = {**patch.changes, name: Change(name, first, after)}
        files, options = {k: v.after for k, v in changes.items()}, self._options | case.options
        run = self._runner.again("with a patch", Plan(), files, **options)
        new = Patch(run, changes, [*dict.fromkeys([*patch.steps, done])], patch.failures)
        if flaw := self._flaw(run, leaks, {name: Change(name, content, after)}) or check(new):
            patch.failures.append(flaw)
            return False
        self.patch, self._options = new, options
        return True

    def make(self, check: Callable[[Patch], str | None]) -> Patch:
        """`check` may know of a flaw in a patch that has passed our own tests."""
        while any(self._try(r, leaks, check) for repairs, leaks in self._groups() for r in repairs):
            pass
        return self.patch
