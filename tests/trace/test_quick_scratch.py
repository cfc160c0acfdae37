"""`--quick` changes no real file, reaches no server, and calls its scores meaningless."""

import contextlib
import ctypes
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from caulk.cli import invoke
from caulk.tracer.scratch import linux
from caulk.tracer.scratch.fork import in_scratch_copy
from tests.trace import harness
from tests.trace.processes import CAULK, HONEST, LEAKY, notebook, start, write
from tests.trace.scratch import needs_scratch_copy

pytestmark = needs_scratch_copy

LOOP = """
import numpy as np
from sklearn.linear_model import SGDRegressor
X = np.random.default_rng(0).normal(size=(60, 3))
y = X @ [1.0, 2.0, 3.0]
model, best = SGDRegressor(), -np.inf
for epoch in range(10**5):
    model.partial_fit(X[:40], y[:40])
    best = max(best, model.score(X[40:], y[40:]))
"""


def contents(folder):
    ours = ("stdout.txt", "stderr.txt", "report.json", "train.py")
    files = (each for each in Path(folder).rglob("*") if each.name not in ours)
    return {each: each.is_file() and each.read_bytes() for each in files}


def test_no_write_reaches_a_real_file(tmp_path):
    project, elsewhere = tmp_path / "project", tmp_path / "else,where"
    write(tmp_path, {f"else,where/{name}": "real" for name in ("a.pt", "b.h5", "c.pq", "d", "e")})
    write(project, {"results.txt": "real", "old/log": "real"})
    (project / "link").symlink_to(elsewhere)
    before = contents(tmp_path)
    script = f"""
        import os, shutil, subprocess, h5py, pyarrow, pyarrow.parquet, torch
        far = {str(elsewhere)!r}
        torch.save(torch.ones(3), far + "/a.pt")
        h5py.File(far + "/b.h5", "w").close()
        pyarrow.parquet.write_table(pyarrow.table({{"a": [1]}}), far + "/c.pq")
        subprocess.run("echo new > link/d && rm link/e && mkdir runs", shell=True, check=True)
        shutil.rmtree("old")
        np.save("features.npy", X)
        with open("results.txt", "a") as file:
            file.write(" and new")
        print(open("results.txt").read(), torch.load("link/a.pt").sum())
    """
    run = harness.trace(project, HONEST, script, options=["--quick"])
    run.assert_honest()
    assert "real and new tensor(3.)" in run.stdout
    assert contents(tmp_path) == before


def test_a_tracker_is_out_of_reach(trace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        script = f"import socket; socket.create_connection({server.getsockname()})"
        run = trace(HONEST, script, options=["--quick"])
        with pytest.raises(BlockingIOError):
            server.accept()
    assert run.code == 3
    assert "under --quick there is no network" in run.stderr


def test_a_server_behind_a_socket_file_is_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("tracker")
        server.listen()
        script = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('tracker') != 0)"
        assert harness.trace(tmp_path, script, options=["--quick"]).stdout == "True\n"


def _as_a_user(folder, mounts):
    """What a script finds, and what it leaves, where `data` is a mount of its own."""
    os.chdir(folder)
    if os.geteuid() == 0:
        os.chown(folder, 4321, 4321)
        os.setgroups([])
        os.setgid(4321)
        os.setuid(4321)
        # A process that has changed its user may not write its own maps otherwise.
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)
    os.mkdir("data")
    if mounts:
        linux._leave_the_others()
        linux._call("mount", "tmpfs", "data", "tmpfs", 0, None)
    write(".", {"model": "real", "data/small": "real"})
    with open("data/large", "wb") as file:
        file.truncate(100 << 30)
    before = sorted(map(str, Path().rglob("*")))

    def work(answer):
        write(".", {"model": "new", "data/small": "new", "runs/log": "new", "../log": "new"})
        answer((Path("model").read_text(), os.path.getsize("data/large")))

    assert in_scratch_copy(work) == ("new", 100 << 30)
    assert Path("model").read_text() == Path("data/small").read_text() == "real"
    assert sorted(map(str, Path().rglob("*"))) == before
    assert not Path("../log").exists()


def _come_and_go(folder):
    """As the files of other programs do in a shared folder."""
    with contextlib.ExitStack() as others:
        for _ in range(50):
            others.enter_context(tempfile.TemporaryDirectory(dir=folder))
            others.enter_context(tempfile.NamedTemporaryFile(dir=folder))


@pytest.mark.parametrize("mounts", [False, True])
def test_it_needs_no_privilege_and_copies_no_data_among_other_programs(mounts):
    # Unlike `tmp_path`, this lies where any user can reach it.
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o1777)
        os.mkdir(folder := os.path.join(shared, "project"))
        process = multiprocessing.get_context("spawn").Process(
            target=_as_a_user, args=(folder, mounts)
        )
        process.start()
        deadline = time.monotonic() + 120
        while process.is_alive() and time.monotonic() < deadline:
            _come_and_go(shared)
    assert process.exitcode == 0


@pytest.mark.parametrize("lack", ["system", "namespaces"])
def test_it_refuses_where_it_cannot_protect_the_files(tmp_path, monkeypatch, capsys, lack):
    def refuse(*_):
        raise PermissionError(1, "unshare: Operation not permitted")

    write(tmp_path, {"train.py": "open('ran', 'w')"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        *((sys, "platform", "darwin") if lack == "system" else (linux, "_call", refuse))
    )
    assert invoke(["run", "--quick", "train.py"]) == 2
    assert "no scratch copy can be made" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_every_format_calls_the_scores_meaningless(trace, tmp_path):
    names = [f"report.{kind}" for kind in ("html", "md", "sarif")]
    run = trace(LOOP, "print(best)", options=["--quick", *(f"--report={name}" for name in names)])
    [finding] = run.alarms
    assert (finding["rule"], finding["locations"][0]["file"]) == ("tuned-on-test", "train.py")
    assert "lead_over_median" not in finding["evidence"]
    assert run.report["figures"]["quick"]
    assert {score["value"] for score in run.report["figures"]["scores"]} == {None}
    for text in (run.stderr, *((tmp_path / name).read_text() for name in names)):
        assert "the scores are meaningless" in text


def test_the_stages_of_a_pipeline_share_one_scratch_copy(tmp_path):
    save = "import pickle; pickle.dump((model, X, y), open('model.pkl', 'wb'))"
    load = "import pickle\nmodel, X, y = pickle.load(open('model.pkl', 'rb'))\n"
    load += "print(model.score(X[40:], y[40:]))"
    write(tmp_path, {"fit.py": LOOP + save, "score.py": load})
    line = f"{sys.executable} fit.py && {sys.executable} score.py"
    done = start(tmp_path, *CAULK, "exec", "--quick", "sh", "-c", line)
    assert done.returncode == 0, done.stderr
    assert "of the 100,000 iterations of the loop at fit.py:7" in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["fit.py", "score.py"]


def test_ranks_stay_in_step(tmp_path):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        torch.manual_seed(0)
        X = torch.randn(60, 3)
        y = X.sum(1, keepdim=True)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(20):
            torch.nn.functional.mse_loss(model(X[:40]), y[:40]).backward()
            optimiser.step()
            if dist.get_rank() == 0 and epoch % 7 == 0:
                print(torch.nn.functional.mse_loss(model.module(X[40:]), y[40:]).item())
    """
    write(tmp_path, {"a.py": script})
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "a.py"]
    done = start(tmp_path, *CAULK, "exec", "--quick", *launch)
    assert done.returncode == 0, done.stderr
    assert "in a distributed job" in done.stderr


def test_a_notebook_is_cut_too(tmp_path):
    write(tmp_path, {"a.ipynb": notebook(LOOP, "model.score(X[40:], y[40:])")})
    code, _, errors, _ = harness.run_in(tmp_path, "--quick", "a.ipynb")
    assert code == 0, errors
    assert "of the 100,000 iterations" in errors


@pytest.mark.parametrize("name", ["classes", "errors", "frames", "generators", "scopes", "threads"])
def test_code_that_does_not_train_runs_as_in_a_full_run(tmp_path, name):
    script = Path(__file__).parent / "awkward" / f"{name}.py"
    full, quick = (harness.run_in(tmp_path, *more, script) for more in ([], ["--quick"]))
    assert quick[:2] == full[:2]
    assert quick[3]["skipped"] == full[3]["skipped"]


def test_the_configuration_can_ask_for_it(tmp_path):
    settings = '[tool.caulk]\nchecks = ["run a.py"]\n[tool.caulk.run]\nquick = true\n'
    write(tmp_path, {"a.py": LEAKY + "open('ran', 'w')", "pyproject.toml": settings})
    done = start(tmp_path, *CAULK, "check")
    assert done.returncode == 1
    assert "meaningless" in done.stdout
    assert not (tmp_path / "ran").exists()


def test_bad_input_is_explained_as_in_a_full_run(tmp_path):
    code, _, errors, _ = harness.run_in(tmp_path, "--quick", "absent.py")
    assert code == 2
    assert "error: absent.py does not exist" in errors


def test_a_run_that_is_ended_still_gets_its_report(tmp_path):
    write(tmp_path, {"a.py": LEAKY + "print('ready', flush=True)\nimport time\ntime.sleep(60)"})
    command = [*CAULK, "run", "--quick", "--report", "report.json", "a.py"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(command, cwd=tmp_path, **options) as process:
        assert b"ready\n" in iter(process.stdout.readline, b"")
        os.killpg(process.pid, signal.SIGTERM)
    assert process.returncode == 1
    assert "SIGTERM" in json.loads((tmp_path / "report.json").read_text())["incomplete"]
