"""Programs that run the user's code themselves: Kedro, papermill, Jupyter and Snakemake."""

import json
import sys

import pytest

from tests.trace.processes import FIT, LEAK, LOAD, SCORE, notebook, write
from tests.trace.projects import caulk

twins = pytest.mark.parametrize("leaks", [True, False], ids=["leaky", "honest"])

STEPS = """\
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

def load():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "c"])
    return table.assign(y=table["a"] + rng.normal(size=60))

def centre(table):
    return table["a"].iloc[:ROWS].mean()  # leak

def prepare(table, centre):
    return table.assign(a=table["a"] - centre)

def split(table):
    return table.iloc[:40], table.iloc[40:]

def fit(train):
    return Ridge().fit(train[["a", "b"]], train["y"])

def evaluate(model, test):
    return {"r2": model.score(test[["a", "b"]], test["y"])}
"""


def _steps(leaks):
    return STEPS.replace("ROWS", "60" if leaks else "40")


def _execute(folder, *command):
    return caulk(folder, "exec", *command, DO_NOT_TRACK="1", KEDRO_DISABLE_TELEMETRY="1")


def _first_place(run):
    place = run.alarms[0]["locations"][0]
    return place["file"], place.get("cell"), place["line"]


KEDRO = {
    "pyproject.toml": """
        [tool.kedro]
        package_name = "shop"
        project_name = "shop"
        kedro_init_version = "VERSION"
        """,
    "src/shop/__init__.py": "",
    "src/shop/settings.py": "",
    "src/shop/pipeline_registry.py": """
        from kedro.pipeline import Pipeline, node
        from shop import steps

        def register_pipelines():
            nodes = [
                node(steps.load, None, "raw", name="load"),
                node(steps.centre, "raw", "centre", name="centre"),
                node(steps.prepare, ["raw", "centre"], "prepared", name="prepare"),
                node(steps.split, "prepared", ["train", "test"], name="split"),
                node(steps.fit, "train", "model", name="fit"),
                node(steps.evaluate, {"model": "model", "test": "test"}, "metrics", name="score"),
            ]
            return {"__default__": Pipeline(nodes)}
        """,
    "conf/local/.gitkeep": "",
    "conf/base/parameters.yml": "",
    "conf/base/catalog.yml": """
        raw: {type: pandas.CSVDataset, filepath: data/raw.csv}
        train: {type: pandas.CSVDataset, filepath: data/train.csv}
        test: {type: pandas.ParquetDataset, filepath: data/test.parquet}
        model: {type: pickle.PickleDataset, filepath: data/model.pickle, versioned: true}
        metrics: {type: json.JSONDataset, filepath: data/metrics.json}
        """,
}


@pytest.mark.heavy
@twins
def test_lineage_goes_through_the_catalog_of_kedro(tmp_path, leaks):
    version = pytest.importorskip("kedro").__version__
    write(tmp_path, {name: text.replace("VERSION", version) for name, text in KEDRO.items()})
    write(tmp_path, {"src/shop/steps.py": _steps(leaks)})
    for options in (["--runner", "ParallelRunner"] if leaks else [], ["--from-nodes", "score"]):
        _execute(tmp_path, "kedro", "run", *options).assert_verdict(leaks)


FRAMEWORK = """
import copy, importlib, pickle, sys
import pandas as pd

def through_memory(value):
    return copy.deepcopy(value)

def rounded(value):
    return value.round(3) if isinstance(value, pd.DataFrame) else value

def run(steps, carry):
    table = steps.load()
    table = carry(steps.prepare(carry(table), carry(steps.centre(carry(table)))))
    train, test = map(carry, steps.split(table))
    steps.report(steps.fit(train), test)

def search(steps, carry):
    steps.final(carry({"k": carry(steps.choose())}))

def first_half(steps):
    table = steps.load()
    with open("prepared.pickle", "wb") as file:
        pickle.dump(steps.prepare(table, steps.centre(table)), file)

def second_half(steps):
    with open("prepared.pickle", "rb") as file:
        train, test = steps.split(pickle.load(file))
    steps.report(steps.fit(train), test)

if __name__ == "__main__":
    sys.path.append(".")
    globals()[sys.argv[1]](importlib.import_module("steps"))
"""
REPORT = "def report(model, test):\n    print(evaluate(model, test))\n"
INSTALLED = "import sys; sys.path.append('site-packages'); import conveyor"


@twins
def test_the_copies_that_an_unknown_framework_makes_are_recognised(trace, tmp_path, leaks):
    write(tmp_path, {"site-packages/conveyor.py": FRAMEWORK})
    start = "conveyor.run(sys.modules[__name__], conveyor.through_memory)"
    run = trace(_steps(leaks), REPORT, INSTALLED, start)
    run.assert_leaks("fit-on-test") if leaks else run.assert_honest()


def test_a_table_that_an_unknown_framework_has_changed_is_no_new_source(trace, tmp_path):
    write(tmp_path, {"site-packages/conveyor.py": FRAMEWORK})
    start = "conveyor.run(sys.modules[__name__], conveyor.rounded)"
    run = trace(_steps(True), REPORT, INSTALLED, start)
    run.assert_no_fault()
    assert (run.verdicts, run.alarms) == (["unchecked"], [])
    assert "conveyor handed over" in run.stderr


@twins
def test_a_small_number_that_an_unknown_framework_carries_may_be_a_chosen_one(
    trace, tmp_path, leaks
):
    write(tmp_path, {"site-packages/conveyor.py": FRAMEWORK})
    steps = f"""
    TABLE = load()
    def score(alpha, rows):
        model = Ridge(alpha).fit(TABLE[["a", "b"]][:30], TABLE["y"][:30])
        return model.score(TABLE[["a", "b"]][rows], TABLE["y"][rows])
    def choose():
        return max((1, 5, 9), key=lambda k: score(k, slice(*{(45, 60) if leaks else (30, 45)})))
    def final(settings):
        print(score(settings["k"], slice(45, 60)))
    """
    start = "conveyor.search(sys.modules[__name__], conveyor.through_memory)"
    run = trace(_steps(False), steps, INSTALLED, start)
    assert (run.verdicts, run.alarms) == (["unchecked" if leaks else "clean"], []), run.stderr


@twins
def test_the_files_of_an_unknown_framework_are_no_new_source(trace, tmp_path, leaks):
    write(tmp_path, {"site-packages/conveyor.py": FRAMEWORK, "steps.py": _steps(leaks) + REPORT})
    _execute(tmp_path, sys.executable, "site-packages/conveyor.py", "first_half")
    start = "conveyor.second_half(sys.modules[__name__])"
    run = trace(_steps(leaks), REPORT, INSTALLED, start)
    assert run.verdicts == ["leaked" if leaks else "clean"], run.stderr
    start = "train, test = split(pd.read_pickle('prepared.pickle')); report(fit(train), test)"
    assert trace(_steps(leaks), REPORT, start).verdicts == ["unchecked"]


def _notebook(leaks):
    book = json.loads(notebook("# Title", "n = 1", LOAD, f"n += 1\n{LEAK * leaks}", FIT + SCORE))
    book["cells"][1]["metadata"]["tags"] = ["parameters"]
    book["metadata"]["kernelspec"] = {"name": "python3", "display_name": "", "language": "python"}
    return json.dumps(book)


KILLED = "--ExecutePreprocessor.shutdown_kernel=immediate"
NOTEBOOK_RUNNERS = {
    "papermill": "papermill in.ipynb out.ipynb -p n 2",
    "nbconvert": f"jupyter-nbconvert --to notebook --execute {KILLED} --output out.ipynb in.ipynb",
    "nbclient": "jupyter-execute in.ipynb --output=out",
}


@pytest.mark.heavy
@twins
@pytest.mark.parametrize("runner", NOTEBOOK_RUNNERS)
def test_the_kernel_that_runs_a_notebook_is_traced(tmp_path, runner, leaks):
    pytest.importorskip(runner)
    write(tmp_path, {"in.ipynb": _notebook(leaks)})
    run = _execute(tmp_path, *NOTEBOOK_RUNNERS[runner].split())
    if leaks:
        assert _first_place(run) == ("in.ipynb", 4, 2), run.stderr
    else:
        run.assert_honest()
    cells = json.loads((tmp_path / "out.ipynb").read_text())["cells"]
    outputs = [each["output_type"] for cell in cells for each in cell.get("outputs", ())]
    assert outputs == ["execute_result"]


SNAKEFILE = """
rule score:
    input: "data.npy"
    output: "score.txt"
    script: "scripts/score.py"

rule prepare:
    output: "data.npy"
    script: "scripts/prepare.py"
"""


@pytest.mark.heavy
@twins
def test_findings_name_the_script_that_snakemake_has_copied(tmp_path, leaks):
    pytest.importorskip("snakemake")
    prepare = f"{LOAD}{LEAK * leaks}np.save(snakemake.output[0], np.column_stack([X, y]))\n"
    score = (
        "import numpy as np\ndata = np.load(snakemake.input[0])\nX, y = data[:, :3], data[:, 3]\n"
    )
    score += f"{FIT}print({SCORE}, file=open(snakemake.output[0], 'w'))\n"
    write(tmp_path, {"Snakefile": SNAKEFILE, "scripts/prepare.py": prepare})
    write(tmp_path, {"scripts/score.py": score})
    run = _execute(tmp_path, "snakemake", "--cores", "1")
    if leaks:
        assert _first_place(run) == ("scripts/prepare.py", None, 5), run.stderr
    else:
        run.assert_honest()
