"""Many small scenes in one traced script, which is much quicker than a run for each.

Each scene is a function with data of its own, and is judged by the lines that it spans.
"""

import re
import textwrap
from dataclasses import dataclass

import pytest

from tests.trace import harness


@dataclass
class Scene:
    run: harness.Run
    lines: range

    @property
    def verdicts(self):
        scores = self.run.report["figures"]["scores"]
        return [score["verdict"] for score in scores if score["line"] in self.lines]

    @property
    def alarms(self):
        return [
            f for f in self.run.alarms if any(at["line"] in self.lines for at in f["locations"])
        ]

    @property
    def _marks_score(self):
        return bool(self.run.lines("score") & set(self.lines))

    def verdicts_at(self, mark):
        lines = self.run.lines(mark) & set(self.lines)
        return {s["verdict"] for s in self.run.report["figures"]["scores"] if s["line"] in lines}

    def assert_honest(self):
        """Silent, and checked: on the line marked `# score`, if there is one."""
        assert not self.alarms
        assert "clean" in self.verdicts
        assert self.verdicts_at("score") == {"clean"} or not self._marks_score

    def assert_unchecked(self):
        assert not self.alarms
        assert self.verdicts_at("score") == {"unchecked"}

    def assert_leaks(self, rule):
        assert [finding["rule"] for finding in self.alarms] == [rule]
        assert self.alarms[0]["locations"][0]["line"] in self.run.lines("leak") & set(self.lines)
        assert self.verdicts_at("score") == {"leaked"} or not self._marks_score


def joined(*parts):
    return "\n".join(textwrap.dedent(part).strip("\n") for part in parts)


def pairs(table):
    """The two scenes of each (rule, source), where `<<leaky|honest>>` marks how they differ."""
    return {
        f"{name}_{side}": re.sub(r"<<(.*?)\|(.*?)>>", rf"\{group}", source)
        for name, (_, source) in table.items()
        for group, side in ((1, "leaky"), (2, "honest"))
    }


def pair_test(table):
    """The test of each of these pairs, for a module whose `played` has their scenes."""

    @pytest.mark.parametrize("name", table)
    def test(played, name):
        played[f"{name}_leaky"].assert_leaks(table[name][0])
        played[f"{name}_honest"].assert_honest()

    return test


def unchecked_test(names):
    @pytest.mark.parametrize("name", names)
    def test(played, name):
        played[name].assert_unchecked()

    return test


def play(folder, opening, scenes, start="", options=()):
    """`opening` runs once, and `start` at the head of each scene."""
    lines = joined(opening).splitlines()
    spans = {}
    for number, (name, source) in enumerate(scenes.items()):
        body = textwrap.indent(joined(start, source), "    ").splitlines()
        spans[name] = range(len(lines) + 1, len(lines) + len(body) + 3)
        lines += [f"def scene_{number}():", *body, f"scene_{number}()"]
    run = harness.trace(folder, "\n".join(lines), options=options)
    run.assert_no_fault()
    return {name: Scene(run, span) for name, span in spans.items()}


def fixture(opening, scenes, start="", options=()):
    """The fixture `played`: each scene by its name, from one run for the whole module."""

    @pytest.fixture(scope="module", name="played")
    def played(tmp_path_factory):
        return play(tmp_path_factory.mktemp("scenes"), opening, scenes, start, options)

    return played
