"""`caulk exec`, and stages that are run one by one."""

import shlex
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.trace import processes
from tests.trace.processes import FIT, HONEST, LEAKY, LOAD, SCORE
from tests.trace.projects import ON_PATH, caulk, project

CASES = sorted((Path(__file__).parent / "pipelines").glob("*/*"))
STAGES = {
    "encoded-in-the-first-stage": ["download.py", "prepare.py", "train.py", "evaluate.py"],
    "split-again-with-another-seed": ["download.py", "train.py", "evaluate.py"],
    "sweep-picks-by-test-score": ["download.py", "train.py 1", "train.py 4", "report.py"],
}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda at: f"{at.parent.name}-{at.name}")
twins = pytest.mark.parametrize("leaks", [True, False])

THREE = {
    "prepare.py": f"{LOAD}X = X - <<X|X[:40]>>.mean(axis=0)  # leak\n"
    "np.savez('data.npz', X=X, y=y)",
    "train.py": "import numpy as np\nd = np.load('data.npz')\nX, y = d['X'], d['y']\n"
    f"{FIT}np.save('w.npy', w)",
    "evaluate.py": "import numpy as np\nd = np.load('data.npz')\nX, y = d['X'], d['y']\n"
    f"w = np.load('w.npy')\nprint({SCORE})",
    "Makefile": "score: w.npy\n\tpython evaluate.py\nw.npy: data.npz\n\tpython train.py\n"
    "data.npz:\n\tpython prepare.py\n",
}


def shell(folder, line, *options, **environment):
    return caulk(folder, "exec", *options, "sh", "-c", line, **environment)


@each_case
def test_a_pipeline_is_judged_as_a_whole(tmp_path, case):
    folder = shutil.copytree(case, tmp_path / "project")
    words = shlex.split((folder / "COMMAND").read_text())
    caulk(folder, "exec", *words).assert_verdict(case.name == "leaky")


@each_case
def test_its_stages_join_up_when_run_one_by_one(tmp_path, case):
    folder = shutil.copytree(case, tmp_path / "project")
    runs = [caulk(folder, "run", *stage.split()) for stage in STAGES[case.parent.name]]
    runs[-1].assert_verdict(case.name == "leaky")


@pytest.mark.parametrize(
    ("recipe", "text", "force"),
    [
        ("Makefile", "data.csv: raw.csv\n\tpython prepare.py raw.csv\n", "make -B"),
        ("dvc.lock", "a:\n  outs:\n  - path: data.csv\nb:\n  deps:\n  - path: raw.csv", "repro -f"),
        ("Snakefile", "rule a:\n  output: 'data.csv'\n  input: 'raw.csv'", "snakemake -F"),
    ],
)
def test_a_skipped_stage_that_was_never_traced_is_named(tmp_path, recipe, text, force):
    rows = "\n".join(f"{n},{n * n % 31},{n % 5}" for n in range(60))
    load = "import numpy as np\nnp.loadtxt('raw.csv', delimiter=',')\n"
    load += "table = np.loadtxt('data.csv', delimiter=',')\nX, y = table[:, :2], table[:, 2]\n"
    files = {recipe: text, "raw.csv": rows + "\n1,1,1", "data.csv": rows}
    folder = project(tmp_path, files | {"train.py": f"{load}{FIT}print({SCORE})"})
    done = shell(folder, "python train.py")
    done.assert_honest()
    [note] = done.report["figures"]["notes"]
    assert note.startswith(f"data.csv is an output in {recipe}, but its stage did not run")
    assert note.endswith(force)


@twins
def test_a_stage_that_make_skips_is_still_known(tmp_path, leaks):
    folder = project(tmp_path, THREE, leaks)
    assert caulk(folder, "exec", "make", "w.npy").code == 3
    again = caulk(folder, "exec", "make")
    again.assert_verdict(leaks)
    assert "python train.py" not in again.stdout
    assert not again.report["figures"]["notes"]
    assert again.report["figures"]["stages"] == [
        {"script": "prepare.py", "reads": [], "writes": ["data.npz"], "earlier": True},
        {"script": "train.py", "reads": ["data.npz"], "writes": ["w.npy"], "earlier": True},
        {"script": "evaluate.py", "reads": ["data.npz", "w.npy"], "writes": [], "earlier": False},
    ]


@twins
def test_dvc_is_followed_through_its_cache(tmp_path, leaks):
    stages = """
    stages:
      prepare: {cmd: python prepare.py, deps: [prepare.py], outs: [data.npz]}
      train: {cmd: python train.py, deps: [data.npz], outs: [w.npy]}
      evaluate: {cmd: python evaluate.py, deps: [w.npy, data.npz], always_changed: true}
    """
    config = "[core]\nno_scm = True\nanalytics = false\ncheck_update = false\n"
    folder = project(tmp_path, {**THREE, "dvc.yaml": stages, ".dvc/config": config}, leaks)
    quiet = {"DVC_NO_ANALYTICS": "1", "DVC_SITE_CACHE_DIR": str(tmp_path / "dvc")}
    caulk(folder, "exec", "dvc", "repro", **quiet).assert_verdict(leaks)
    (folder / "data.npz").unlink()
    restored = caulk(folder, "exec", "dvc", "repro", **quiet)
    restored.assert_verdict(leaks)
    assert "python prepare.py" not in restored.stdout


@twins
@pytest.mark.parametrize(
    "line",
    [
        "python -m prepare && python -u -m train && python -c 'import evaluate'",
        "export PYTHONPATH=. && make",
        "python prepare.py && mv data.npz d && cp d data.npz && make",
        "mkdir sub && cd sub && for s in prepare train evaluate; do python ../$s.py; done",
    ],
)
def test_a_stage_may_be_started_in_any_usual_way(tmp_path, line, leaks):
    shell(project(tmp_path, THREE, leaks), line).assert_verdict(leaks)


RESULTS = {
    "JSON lines": (
        "with open('results', 'a') as file:\n    file.write(json.dumps(row) + '\\n')",
        "rows = [json.loads(line) for line in open('results')]\n"
        "print(min(rows, key=lambda row: row[BY])['test'])  # leak",
    ),
    "YAML": (
        "import yaml\nyaml.safe_dump(row, open(f'results-{penalty}', 'w'))",
        "import glob, yaml\n"
        "rows = [yaml.safe_load(open(name)) for name in glob.glob('results-*')]\n"
        "print(min(rows, key=lambda row: row[BY])['test'])  # leak",
    ),
    "CSV by hand": (
        "with open('results', 'a') as file:\n"
        "    print(f\"{penalty},{row['validation']:.4f},{row['test']:.4f}\", file=file)",
        "rows = list(csv.DictReader(open('results'), ['penalty', 'validation', 'test']))\n"
        "print(min(rows, key=lambda row: float(row[BY]))['test'])  # leak",
    ),
    "a log that the shell kept": (
        "print(f\"{row['validation']:.4f} {row['test']:.4f}\")",
        "rows = [[float(word) for word in line.split()] for line in open('log')]\n"
        "print(min(rows, key=lambda row: row[BY == 'test'])[1])  # leak",
    ),
    "CSV into pandas": (
        "with open('results', 'a', newline='') as file:\n"
        "    csv.writer(file).writerow(row.values())",
        "import pandas as pd\nrows = pd.read_csv('results', names=['p', 'validation', 'test'])\n"
        "print(rows.loc[rows[BY].idxmin(), 'test'])  # leak",
    ),
    "frames appended": (
        "import pandas as pd\npd.DataFrame([row]).to_csv('results', mode='a', header=False)",
        "import pandas as pd\nrows = pd.read_csv('results', names=['p', 'validation', 'test'])\n"
        "print(rows.sort_values(BY).iloc[0]['test'])  # leak",
    ),
    "a frame for each": (
        "import pandas as pd\npd.DataFrame([row]).to_csv(f'results-{penalty}', index=False)",
        "import glob, pandas as pd\n"
        "rows = pd.concat([pd.read_csv(n) for n in glob.glob('results-*')], ignore_index=True)\n"
        "print(rows.loc[rows[BY].idxmin(), 'test'])  # leak",
    ),
}


@twins
@pytest.mark.parametrize("form", RESULTS)
def test_a_choice_among_scores_in_a_file_is_a_choice(tmp_path, form, leaks):
    write, read = RESULTS[form]
    train = f"""import csv, json, sys
import numpy as np
d, penalty = np.load('data.npz'), int(sys.argv[1])
X, y = d['X'], d['y']
w = np.linalg.solve(X[:30].T @ X[:30] + penalty * np.eye(3), X[:30].T @ y[:30])
row = {{'penalty': penalty, 'validation': float(np.mean((X[30:40] @ w - y[30:40]) ** 2))}}
row['test'] = float({SCORE})
{write}
"""
    report = f"import csv, json\nBY = '<<test|validation>>'\n{read}\n"
    files = {"data.py": f"{LOAD}np.savez('data.npz', X=X, y=y)", "train.py": train}
    folder = project(tmp_path, {**files, "report.py": report}, leaks)
    line = "python data.py && (python train.py 1 && python train.py 9) > log && python report.py"
    shell(folder, line).assert_verdict(leaks)


@twins
def test_a_setting_that_one_stage_chose_reaches_the_next(tmp_path, leaks):
    common = """import json, numpy as np
d = np.load('data.npz')
X, y = d['X'], d['y']
def error(penalty, rows):
    w = np.linalg.solve(X[:30].T @ X[:30] + penalty * np.eye(3), X[:30].T @ y[:30])
    return np.mean((X[rows] @ w - y[rows]) ** 2)
"""
    tune = "best = min([1, 5], key=lambda p: error(p, slice(<<40, 60|30, 40>>)))  # leak\n"
    files = {
        "data.py": f"{LOAD}np.savez('data.npz', X=X, y=y)",
        "tune.py": f"{common}{tune}json.dump({{'penalty': best}}, open('best.json', 'w'))",
        "final.py": f"{common}print(error(json.load(open('best.json'))['penalty'], slice(40, 60)))",
    }
    line = "python data.py && python tune.py && python final.py"
    shell(project(tmp_path, files, leaks), line).assert_verdict(leaks)


@pytest.mark.parametrize(("option", "rule"), [("--group", "shared-group"), ("--time", "train-on")])
def test_groups_and_times_are_checked_across_stages(tmp_path, option, rule):
    files = {
        "raw.csv": "g,x,y\n" + "".join(f"{n % 7},{n * n % 31},{n % 5}\n" for n in range(60)),
        "split.py": "import pandas as pd\ndf = pd.read_csv('raw.csv')[['x', 'y']]\n"
        "df.to_csv('all.csv', index=False)",
        "train.py": "import numpy as np, pandas as pd\ndf = pd.read_csv('all.csv')\n"
        f"X, y = df[['x']].values, df.y.values\n{FIT}print({SCORE})",
    }
    done = shell(project(tmp_path, files), "python split.py && python train.py", option, "g")
    assert [finding["rule"][: len(rule)] for finding in done.alarms] == [rule], done.stderr


def test_what_another_program_wrote_is_lost(tmp_path):
    files = {
        "raw.txt": "".join(f"{n} {n * n % 31} {n % 5}\n" for n in range(60)),
        "train.py": "import numpy as np\nrows = np.loadtxt('sorted.txt')\n"
        f"X, y = rows[:, :2], rows[:, 2]\n{FIT}print({SCORE})",
    }
    done = shell(project(tmp_path, files), "sort raw.txt > sorted.txt && python train.py")
    assert (done.code, done.verdicts) == (3, ["unchecked"])
    assert "sorted.txt was changed during the run by a program that is not Python" in done.stderr


def test_what_a_python_without_caulk_wrote_is_lost_and_that_python_is_named(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    files = {
        "make.py": "open('rows.txt', 'w').writelines(f'{n} {n*n%31} {n%5}\\n' for n in range(60))",
        "train.py": "import numpy as np\nrows = np.loadtxt('rows.txt')\n"
        f"X, y = rows[:, :2], rows[:, 2]\n{FIT}print({SCORE})",
    }
    done = shell(project(tmp_path, files), "../bare/bin/python make.py && python train.py")
    assert (done.code, done.verdicts) == (3, ["unchecked"])
    assert "bare/bin/python, which lacks caulk" in done.report["figures"]["scores"][0]["reason"]


def test_a_stage_behaves_as_it_does_without_caulk(tmp_path):
    stage = """
    import atexit, sys
    import sitecustomize
    atexit.register(print, "at exit")
    print(input(), sys.argv, sys.orig_argv[1:], sys.path, __name__, __file__, sitecustomize.WHOSE)
    def fail():
        raise ValueError("no")
    fail()
    """
    files = {"stage.py": stage, "bad.py": "def", "site/sitecustomize.py": "WHOSE = 'mine'"}
    files["stop.py"] = "import os, sys; os.kill(os.getpid(), int(sys.argv[1])); input()"
    line = """echo typed | python -u stage.py a; echo $?; python bad.py; echo $?
    python stop.py 15; echo $?; exit 7"""
    folder, site = project(tmp_path, files), {"PYTHONPATH": "site"}
    plain = processes.start(folder, "sh", "-c", line, more=ON_PATH | site)
    traced = shell(folder, line, **site)
    assert "mine\nat exit\n1\n1\n143\n" in plain.stdout
    assert traced.stdout == plain.stdout
    assert traced.stderr.startswith(plain.stderr)
    assert (traced.code, traced.report["figures"]["exit_code"]) == (3, 7)


def test_a_tool_that_runs_none_of_the_project_does_not_load_the_tracer(tmp_path):
    line = "python -c \"import sys, json; print('caulk.flow' in sys.modules)\""
    done = shell(project(tmp_path, {"unused.py": ""}), line)
    assert (done.stdout, done.code) == ("False\n", 3)
    assert "no Python code of the project's ran" in done.stderr


@pytest.mark.parametrize(("source", "code"), [(LEAKY, 1), (HONEST, 3)])
def test_a_signal_goes_to_the_command_and_leaves_a_report(tmp_path, source, code):
    folder = project(tmp_path, {"train.py": f"{source}print('ready', flush=True)\ninput()"})
    command = [*processes.CAULK, "exec", sys.executable, "train.py"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        assert "ready\n" in process.stdout
        process.send_signal(signal.SIGTERM)
        assert "the command was ended by SIGTERM" in process.stderr.read()
    assert process.returncode == code


def test_a_stage_that_is_killed_makes_the_run_incomplete(tmp_path):
    files = {"honest.py": HONEST, "killed.py": f"{LEAKY}import os; os.kill(os.getpid(), 9)"}
    done = shell(project(tmp_path, files), "python killed.py; python honest.py")
    assert (done.code, done.verdicts) == (3, ["clean"])
    assert "killed.py:1: its process was killed" in done.stderr


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["exec", "train.py"], "caulk run train.py"),
        (["exec", "make all"], "caulk exec sh -c 'make all'"),
        (["run", "make", "all"], "caulk exec make all"),
    ],
)
def test_the_wrong_command_gets_the_right_one(tmp_path, words, hint):
    done = caulk(project(tmp_path, {"train.py": HONEST}), *words)
    assert (done.code, hint in done.stderr) == (2, True), done.stderr


@twins
def test_test_rows_that_are_added_to_the_training_file_are_found_where_they_are(tmp_path, leaks):
    prepare = f"""{LOAD}rows = np.column_stack([X, y])
train, more, test = rows[:30], rows[30:40], rows[40:]
np.save('train.npy', np.vstack([train, <<test[::2]|more>>]))  # leak
np.save('test.npy', test)"""
    train = """import numpy as np
train, test = np.load('train.npy'), np.load('test.npy')
w = np.linalg.lstsq(train[:, :3], train[:, 3], rcond=None)[0]
print(np.mean((test[:, :3] @ w - test[:, 3]) ** 2))"""
    folder = project(tmp_path, {"prepare.py": prepare, "train.py": train}, leaks)
    done = shell(folder, "python prepare.py && python train.py")
    done.assert_verdict(leaks)
    assert [each["locations"][0]["line"] for each in done.alarms] == [7] * leaks


def test_a_stage_that_is_run_again_replaces_its_earlier_self(tmp_path):
    folder = shutil.copytree(CASES[0], tmp_path / "project")
    first, again = (caulk(folder, "exec", "make", "-B").report["figures"] for _ in range(2))
    assert first["stages"] == again["stages"]
    assert first["stages"][1]["writes"] == ["train.parquet", "test.parquet"]


@twins
@pytest.mark.parametrize("engine", ["sqlite3", "duckdb"])
def test_a_database_joins_stages_as_a_file_does(tmp_path, engine, leaks):
    opening = f"import {engine}, numpy as np\nbase = {engine}.connect('rows.db')\n"
    load = """base.execute("create table raw (id integer, x double, z double, y double)")
base.executemany("insert into raw values (?, ?, ?, ?)", np.loadtxt("raw.txt").tolist())
base.commit()"""
    features = """mean = "select avg(x) from raw where id < <<60|40>>"
base.execute(f"create table made as select id, x - ({mean}) as x, z, y from raw")  # leak
base.commit()"""
    train = f"""rows = np.array([*base.execute("select * from made order by id").fetchall()])
X, y = rows[:, 1:3], rows[:, 3]
{FIT}print({SCORE})"""
    stages = {"load.py": load, "features.py": features, "train.py": train}
    files = {name: opening + source for name, source in stages.items()}
    files["raw.txt"] = "".join(f"{n} {n * n % 31} {n * 7 % 53} {n % 5}\n" for n in range(60))
    line = "python load.py && python features.py && python train.py"
    shell(project(tmp_path, files, leaks), line).assert_verdict(leaks)


@pytest.mark.parametrize(
    ("sweep", "last", "verdict"),
    [("50", "$best 50 final", "unchecked"), ("40", "$best 50", "clean"), ("50", "4 50", "clean")],
    ids=["on the test rows", "on validation rows", "no winner is run again"],
)
def test_a_winner_that_the_shell_picks_is_doubted(tmp_path, sweep, last, verdict):
    train = f"""import sys
{LOAD}k, first = map(int, sys.argv[1:3])
X = X[:, :k]
{FIT}print(np.mean((X[first:][:10] @ w - y[first:][:10]) ** 2), k)
"""
    line = f"""
    best=$(for k in 1 2 3; do python train.py $k {sweep}; done | sort -g | head -1 | cut -d' ' -f2)
    python train.py {last}
    """
    done = shell(project(tmp_path, {"train.py": train}), line)
    verdicts = {score["verdict"] for score in done.report["figures"]["scores"]}
    assert verdicts == {"clean", verdict}, done.stderr


def test_a_waiver_that_no_stage_needs_any_more_draws_a_note(tmp_path):
    files = {**THREE, "train.py": THREE["train.py"] + "  # caulk: ignore[fit-on-test] it is tiny"}
    line = "python prepare.py && python train.py && python evaluate.py"
    done = shell(project(tmp_path, files, False), line)
    assert done.code == 0
    assert "the waiver at train.py:5 is not needed" in done.stderr, done.stderr
