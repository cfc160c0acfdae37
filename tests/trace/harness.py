"""Run `caulk run` on a script, in a fork of a process that has the libraries imported already."""

import gc
import json
import multiprocessing
import os
import re
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

_PRELOAD = """pytest caulk.cli.run caulk.core.config caulk.core.waivers
caulk.data.fingerprints caulk.render.json
caulk.render.terminal caulk.tracer.launch.runner caulk.libraries.pandas
caulk.libraries.numpy caulk.libraries.shared.standard caulk.libraries.sklearn pandas
scipy.stats sklearn.datasets sklearn.ensemble sklearn.linear_model sklearn.model_selection
sklearn.neighbors sklearn.pipeline sklearn.svm torch torch._dynamo"""


_more = []


def preload(*modules):
    """Import these once too. A test module calls it as it is collected."""
    _more.extend(modules)


def _child(folder, arguments):
    from caulk.cli import invoke

    # A collection would touch, and so copy, every page of the preloaded libraries.
    gc.freeze()
    multiprocessing.set_start_method(None, force=True)
    os.chdir(folder)
    for number, name in ((1, "stdout.txt"), (2, "stderr.txt")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    code = invoke(arguments)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


@dataclass
class Run:
    source: str
    code: int
    stdout: str
    stderr: str
    report: dict

    @property
    def verdicts(self):
        return [score["verdict"] for score in self.report["figures"]["scores"]]

    @property
    def alarms(self):
        return [f for f in self.report["findings"] if f["severity"] != "note"]

    def lines(self, mark):
        """The numbers of the lines that carry the comment `# mark`."""
        lines = enumerate(self.source.splitlines(), 1)
        return {number for number, text in lines if re.search(rf"#\s*{mark}\b", text)}

    def assert_no_fault(self):
        assert not [s for s in self.report["skipped"] if s["check"] == "tracer fault"], self.stderr
        assert self.report["figures"]["exit_code"] == 0, self.stderr

    def assert_honest(self):
        """Silent, and checked."""
        self.assert_no_fault()
        assert not self.alarms, self.stderr
        assert "clean" in self.verdicts, self.stderr
        assert self.code == 0, self.stderr

    def assert_leaks(self, rule):
        """One finding, of this rule, whose first location is a line marked `# leak`."""
        self.assert_no_fault()
        assert [finding["rule"] for finding in self.alarms] == [rule], self.stderr
        assert self.alarms[0]["locations"][0]["line"] in self.lines("leak"), self.stderr


def run_in(folder, *arguments, timeout=300, command="run"):
    """`caulk run ARGUMENTS` in `folder`. Returns the exit code, both streams and the report."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*_PRELOAD.split(), *_more, __name__])
    command = [command, "--debug", "--report", "report.json", *map(str, arguments)]
    process = context.Process(target=_child, args=(str(folder), command))
    process.start()
    process.join(timeout)
    process.kill()
    process.join()
    stdout, stderr = (Path(folder, name).read_text() for name in ("stdout.txt", "stderr.txt"))
    report = Path(folder, "report.json")
    return (
        process.exitcode,
        stdout,
        stderr,
        json.loads(report.read_text()) if report.exists() else {},
    )


def trace(folder, *parts, options=()):
    """Trace the script made of `parts`."""
    source = "\n".join(textwrap.dedent(part).strip("\n") for part in parts) + "\n"
    Path(folder, "train.py").write_text(source, encoding="utf-8")
    return Run(source, *run_in(folder, *options, "train.py"))
