"""`%load_ext caulk`, in a real Jupyter kernel."""

import json
import sys
from types import SimpleNamespace

import pytest

from tests.trace.processes import ENVIRONMENT, FIT, HONEST, LEAK, LEAKY, LOAD, SCORE

jupyter_client = pytest.importorskip("jupyter_client")


class Kernel:
    def __init__(self, client, folder):
        self.client = client
        self.folder = folder

    def run(self, code, cell=None, *, silent=False, fails=False, **metadata):
        session = self.client.session
        content = {"code": code, "silent": silent, "store_history": not silent}
        content |= {"stop_on_error": False}
        metadata |= {"cellId": cell} if cell else {}
        request = session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        shown = SimpleNamespace(stdout="", stderr="", values=[], errors=[])
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if kind == "stream":
                vars(shown)[content["name"]] += content["text"]
            elif kind in ("execute_result", "display_data"):
                shown.values.append(content["data"]["text/plain"])
            elif kind == "error":
                shown.errors += content["traceback"]
            elif kind == "status" and content["execution_state"] == "idle":
                break
        message = self.client.get_shell_msg(timeout=120)
        while message["parent_header"]["msg_id"] != request["header"]["msg_id"]:
            message = self.client.get_shell_msg(timeout=120)
        reply = message["content"]
        assert (reply["status"] == "error") == fails, shown
        shown.number = reply.get("execution_count")
        return shown

    def report(self):
        shown = self.run("report = %caulk -o\nimport json\nprint(json.dumps(report.to_dict()))")
        report = json.loads(shown.stdout)
        assert not [each for each in report["skipped"] if each["check"] == "tracer fault"]
        return report

    def verdicts(self):
        return [score["verdict"] for score in self.report()["figures"]["scores"]]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    # A kernel spec that is installed on this machine might name another Python.
    specs = jupyter_client.kernelspec.KernelSpecManager(kernel_dirs=[])
    manager = jupyter_client.KernelManager(
        kernel_spec_manager=specs, connection_file=str(folder / "kernel.json"), ip="127.0.0.1"
    )
    assert manager.kernel_spec.argv[0] in (sys.executable, "python")
    manager.start_kernel(cwd=str(folder), env={**ENVIRONMENT, "IPYTHONDIR": str(folder / "ipy")})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield Kernel(client, folder)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(started):
    started.run("%reset -f")
    loading = started.run("%load_ext caulk")
    assert (loading.stdout, loading.stderr) == ("", "")
    yield started
    started.run("%unload_ext caulk")


@pytest.fixture(params=["with ids", "without ids"])
def cell(request):
    return lambda name: name if request.param == "with ids" else None


def test_a_finding_is_shown_under_the_cell_that_reports_the_score(kernel):
    quiet = [kernel.run(code) for code in (LOAD, f"\n{LEAK}", FIT, f"score = {SCORE}")]
    assert [shown.stderr for shown in quiet] == [""] * 4
    shown = kernel.run("score")
    assert len(shown.values) == 1
    assert shown.stderr.startswith("error[fit-on-test]")
    assert f"<notebook>:cell {quiet[1].number}:2   {LEAK.strip()}" in shown.stderr
    assert kernel.run("print('something else')").stderr == ""


def test_an_honest_notebook_is_silent_and_checked(kernel):
    training = kernel.run(f"{LOAD}{FIT}np.mean((X[:40] @ w - y[:40]) ** 2)")
    assert (training.stderr, kernel.run(SCORE).stderr) == ("", "")
    assert kernel.verdicts() == ["training", "clean"]


def test_the_magic_shows_and_writes_the_whole_report(kernel):
    assert "no score was seen" in kernel.run("%caulk").values[0]
    kernel.run(LEAKY)
    shown = kernel.run("%caulk --report 'the report.json'\nafter = 1")
    assert "error[fit-on-test]" in shown.values[0]
    assert "No score is safe to quote" in shown.values[0]
    assert shown.stderr == ""
    assert json.loads((kernel.folder / "the report.json").read_text()) == kernel.report()
    assert "does not know '--what'" in kernel.run("%caulk --what", fails=True).stderr
    assert "Usage: %caulk [-o]" in kernel.run("%caulk --help").stdout


def test_a_cell_that_is_run_again_counts_once(kernel, cell):
    kernel.run(LOAD + LEAK + FIT, cell("prepare"))
    for _ in range(3):
        assert "fit-on-test" in kernel.run(f"print({SCORE})", cell("score")).stderr
    assert [score["count"] for score in kernel.report()["figures"]["scores"]] == [1]


def test_a_repaired_leak_goes_away_once_its_score_is_computed_again(kernel, cell):
    kernel.run(LOAD + LEAK + FIT, cell("prepare"))
    kernel.run(SCORE, cell("score"))
    kernel.run(LOAD + FIT, cell("prepare"))
    assert kernel.verdicts() == ["leaked"]
    assert kernel.run(SCORE, cell("score")).stderr == ""
    assert (kernel.verdicts(), kernel.report()["status"]) == (["clean"], "pass")


@pytest.mark.parametrize(
    "repaired", [HONEST, f"{LOAD}{FIT}print('error:', round({SCORE}, 2))"], ids=["same", "reworded"]
)
def test_a_leak_that_is_repaired_in_the_scoring_cell_goes_away(kernel, cell, repaired):
    assert "fit-on-test" in kernel.run(LEAKY, cell("all")).stderr
    assert kernel.run(repaired, cell("all")).stderr == ""
    assert kernel.verdicts() == ["clean"]


def test_another_cells_score_does_not_hide_a_leak(kernel, cell):
    kernel.run(f"{LOAD}{FIT}Z = X - X.mean(axis=0)", cell("load"))
    kernel.run(FIT.replace("w =", "v =").replace("X[", "Z["), cell("fit"))
    kernel.run(SCORE.replace("@ w", "@ v").replace("X[", "Z["), cell("first"))
    kernel.run(SCORE, cell("second"))
    assert kernel.verdicts() == ["leaked", "clean"]


def test_cells_out_of_order_are_judged_by_what_is_in_memory(kernel, cell):
    kernel.run(LOAD, cell("load"))
    kernel.run(FIT, cell("fit"))
    assert kernel.run(SCORE, cell("score")).stderr == ""
    kernel.run(LEAK, cell("further down"))
    kernel.run(FIT, cell("fit"))
    assert "fit-on-test" in kernel.run(SCORE, cell("score")).stderr
    assert kernel.verdicts() == ["leaked"]


def test_a_score_that_a_helper_prints_belongs_to_the_cell_that_called_it(kernel, cell):
    helper = f"def show(X, w):\n    print({SCORE})"
    kernel.run(helper, cell("helper"))
    kernel.run(LOAD + LEAK + FIT, cell("prepare"))
    assert "fit-on-test" in kernel.run("show(X, w)", cell("call")).stderr
    kernel.run(helper, cell("helper"))
    assert kernel.verdicts() == ["leaked"]
    kernel.run(LOAD + FIT, cell("prepare"))
    kernel.run("show(X, w)", cell("call"))
    assert kernel.verdicts() == ["clean"]


@pytest.mark.parametrize("how", ["deleted", "emptied"])
def test_a_cell_that_is_gone_takes_its_scores_along(kernel, how):
    kernel.run(LEAKY, "gone")
    if how == "deleted":
        kernel.run("x = 1", "other", deletedCells=["gone"])
    else:
        kernel.run("", "gone")
    assert kernel.verdicts() == []


def test_magics_awaits_errors_and_silent_code_do_not_lose_the_thread(kernel):
    kernel.run(LOAD)
    leak = kernel.run(f"%%capture\nunused = 1\n{LEAK}")
    kernel.run("print(1)", silent=True)
    kernel.run("x = = 1", fails=True)
    assert "caulk" not in "".join(kernel.run("X[:2][5]", fails=True).errors)
    kernel.run(f"%%time\n{FIT}")
    shown = kernel.run(f"import asyncio\nawait asyncio.sleep(0)\nprint({SCORE})\n1 / 0", fails=True)
    assert f"cell {leak.number}:3" in shown.stderr
    assert kernel.verdicts() == ["leaked"]


def test_a_waiver_silences_the_finding(kernel):
    source = LEAKY.replace("axis=0)", "axis=0)  # caulk: ignore[fit-on-test] only centred")
    assert kernel.run(source).stderr == ""
    assert [waiver["reason"] for waiver in kernel.report()["waived"]] == ["only centred"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("fail-on = 'errors'", "fail-on"), ("grup = 'patient'", "did you mean 'group'")],
)
def test_a_slip_in_the_configuration_is_refused_on_loading(started, setting, message):
    file = started.folder / "pyproject.toml"
    file.write_text(f"[tool.caulk.run]\n{setting}")
    try:
        assert message in started.run("%load_ext caulk", fails=True).stderr
    finally:
        file.unlink()


def test_unloading_stops_the_trace_and_leaves_functions_working(kernel):
    kernel.run("def double(values):\n    return [value * 2 for value in values]")
    kernel.run(LEAKY)
    kernel.run("%unload_ext caulk")
    assert kernel.run(LEAKY).stderr == ""
    assert kernel.run("double([1]), get_ipython().ast_transformers").values == ["([2], [])"]
    assert "not found" in kernel.run("%caulk", fails=True).stderr
    kernel.run("%load_ext caulk")
    assert kernel.verdicts() == []
    assert "fit-on-test" in kernel.run(LEAKY).stderr


def test_a_cause_is_shown_once_and_later_scores_get_one_line(kernel):
    cause = kernel.run(LOAD + LEAK + FIT, "prepare")
    assert kernel.run(f"print({SCORE})", "first").stderr.count("error[") == 1
    reminder = f"caulk: also leaked (fit-on-test at <notebook>:cell {cause.number}:5)"
    second = kernel.run(f"print({SCORE} ** 0.5)", "second")
    assert (second.stderr, second.values) == ("", [reminder])
    # With its cell the finding has left the page.
    again = kernel.run(f"print({SCORE} ** 0.5)", "second", deletedCells=["first"])
    assert again.stderr.startswith("error[fit-on-test]")


VALIDATE = """
w = np.linalg.lstsq(A[:30], y[:30], rcond=None)[0]
print(np.mean((A[30:] @ w - y[30:40]) ** 2))
"""
CHOOSE = """
best = 1e9
for ridge in (0.1, 10, 1000):
    v = np.linalg.solve(X[:30].T @ X[:30] + ridge * np.eye(3), X[:30].T @ y[:30])
    error = np.mean((X[30:40] @ v - y[30:40]) ** 2)
    if error < best:
        best, w = error, v
print(best)
"""


@pytest.mark.parametrize(
    ("validation", "rule"),
    [
        (CHOOSE, "tuned-on-test"),
        (f"A, B = X[:40], X[40:]\nA = A - A.mean(axis=0){VALIDATE}", "fit-on-test"),
    ],
    ids=["a choice", "a step"],
)
def test_a_validation_score_is_a_note_while_a_test_may_still_come(kernel, validation, rule):
    shown = kernel.run(LOAD + validation, "validate")
    assert shown.stderr == ""
    assert shown.values[0].startswith(f"note[{rule}]")
    assert kernel.report()["status"] == "fail"
    assert kernel.run(f"print({SCORE})", "test").stderr == ""
    assert kernel.verdicts() == ["superseded", "clean"]


def test_a_step_that_has_seen_the_test_rows_too_is_an_error_at_once(kernel):
    shown = kernel.run(f"{LOAD}{LEAK}A, B = X[:40], X[40:]{VALIDATE}")
    assert shown.stderr.startswith("error[fit-on-test]")


def test_a_faulty_waiver_draws_a_note_under_its_cell_and_a_stale_one_in_the_report(kernel):
    misspelt = kernel.run(f"{LOAD}{LEAK.strip()}  # caulk: ignore[fit-on-tset] why", "prepare")
    assert "did you mean 'fit-on-test'" in misspelt.values[0]
    waived = f"{LOAD}X = X - X.mean(\n    axis=0\n)  # caulk: ignore[fit-on-test] why\n{FIT}"
    assert kernel.run(waived, "prepare").values == []
    assert kernel.run(f"print({SCORE})", "score").stderr == ""
    kernel.run(waived, "prepare")
    assert "note: the waiver" not in "".join(kernel.run("%caulk").values)
    stale = kernel.run(f"{LOAD}{FIT.strip()}  # caulk: ignore[fit-on-test] why", "prepare")
    kernel.run(f"print({SCORE})", "score")
    note, _ = kernel.run("%caulk").values
    assert note.startswith(f"note: the waiver at <notebook>:cell {stale.number}:5 is not needed")
    assert "\n" not in note
