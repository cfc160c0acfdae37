"""The same leaks under `caulk run` and `caulk exec`, with no flags."""

import numpy as np
import pandas as pd
import pytest

from tests.scan import tables
from tests.trace import harness, projects
from tests.trace.scripts import DATA

FIT = """
model = RandomForestClassifier(10, random_state=0).fit(X_train, y_train)
print(model.score(X_test, y_test))
"""
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)"
NETWORK = """
import torch
from torch.utils.data import DataLoader, TensorDataset
def loader(X, y):
    return DataLoader(TensorDataset(torch.tensor(X).float(), torch.tensor(y)), 64)
net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(X.size // len(X), 2))
optimiser = torch.optim.SGD(net.parameters(), 0.1)
for x, label in loader(X_train, y_train):
    torch.nn.functional.cross_entropy(net(x), label).backward()
    optimiser.step()
print(accuracy_score(y_test, net(torch.tensor(X_test).float()).argmax(1)))
"""
GROUPS = {
    "a dropped column": f"""
df = pd.read_csv("t.csv")
del df["patient"]
X, y = df.drop(columns="label"), df.label
{SPLIT}  # leak
{FIT}""",
    "an index": f"""
df = pd.read_csv("t.csv", index_col="patient")
X, y = df.drop(columns="label").to_numpy(), df.label.map({{0: "no", 1: "yes"}})
{SPLIT}  # leak
{FIT}""",
    "polars": f"""
import polars as pl
df = pl.read_csv("t.csv")
X, y = df.drop("patient", "label"), df["label"]
{SPLIT}  # leak
{FIT}""",
    "folds and a column transformer": """
from sklearn.compose import make_column_transformer
df = pd.read_csv("t.csv")
model = make_pipeline(make_column_transformer((StandardScaler(), list("abcde"))), KNN())
print(cross_val_score(model, df, df.label, cv=KFold(3, shuffle=True)).mean())  # leak
""",
    "predictions out of fold": """
df = pd.read_csv("t.csv")
X, y = df[list("abcde")], df.label
guesses = model_selection.cross_val_predict(KNN(), X, y, cv=KFold(3, shuffle=True))  # leak
print(accuracy_score(y, guesses))
""",
    "more folds than are followed": """
df = pd.read_csv("t.csv")[:240]
X, y = df[list("abcde")].to_numpy(), df.label.to_numpy()
print(cross_val_score(KNN(), X, y, cv=model_selection.LeaveOneOut()).mean())  # leak
""",
    "a network": f"""
df = pd.read_csv("t.csv")
X, y = df[list("abcde")].to_numpy(), df.label.to_numpy()
{SPLIT}  # leak
{NETWORK}""",
    "LightGBM's own data set": f"""
import lightgbm
df = pd.read_csv("t.csv")
X, y = df[list("abcde")], df.label
{SPLIT}  # leak
model = lightgbm.train({{"verbose": -1}}, lightgbm.Dataset(X_train, y_train), 3)
print(metrics.roc_auc_score(y_test, model.predict(X_test)))
""",
}
LOADED = f"""
df = pd.read_csv("t.csv")  # leak
X, y = df.drop(columns="label").fillna(-1), df.label
{SPLIT}
{FIT}"""


@pytest.fixture
def trace(tmp_path):
    def run(table, *source, **options):
        table.to_csv(tmp_path / "t.csv", index=False)
        return harness.trace(tmp_path, DATA, *source, **options)

    return run


@pytest.mark.parametrize("way", GROUPS)
def test_a_shared_group_is_found(trace, way):
    run = trace(tables.patients(True), GROUPS[way])
    run.assert_leaks("shared-group")
    assert run.alarms[0]["evidence"]["column"] == "patient"
    trace(tables.patients(False), GROUPS[way]).assert_honest()


@pytest.mark.parametrize("leaks", [True, False])
def test_a_group_in_the_names_of_files_is_found_behind_a_network(trace, tmp_path, leaks):
    table = tables.patients(leaks, 40, 6)
    (tmp_path / "scans").mkdir()
    for at, row in table.iterrows():
        image = np.tile(row[list("abcde")].to_numpy(float), (3, 1))
        np.save(tmp_path / "scans" / f"{row.patient}_{at}_{row.label}.npy", image)
    load = f"""
import glob
paths = sorted(glob.glob("scans/*.npy"))
X = np.stack([np.load(path) for path in paths])
y = np.array([int(path[-5]) for path in paths])
{SPLIT}  # leak
"""
    run = trace(table, load, NETWORK)
    run.assert_leaks("shared-group") if leaks else run.assert_honest()


def test_a_doubt_keeps_a_score_from_being_quoted_until_it_is_waived(trace):
    script = GROUPS["a dropped column"]
    run = trace(tables.patients(True), script)
    assert (run.code, run.verdicts) == (0, ["leaked"])
    assert run.report["figures"]["scores"][0]["doubts"] == [
        {"rule": "shared-group", "columns": ["patient"]}
    ]
    assert "doubtful  shared-group (patient)" in run.stderr
    assert "No score is safe to quote" in run.stderr
    waived = script.replace("# leak", "# caulk: ignore[shared-group] they come back")
    run = trace(tables.patients(True), waived)
    run.assert_honest()
    assert "Safe to quote" in run.stderr
    run = trace(tables.patients(True), script, options=["--group", "patient"])
    assert (run.code, [each["severity"] for each in run.alarms]) == (1, ["error"])
    evidence = run.alarms[0]["evidence"]
    assert evidence["stand_in"] > evidence["stand_in_without_leak"]


@pytest.mark.parametrize(("width", "is_group"), [(3, True), (20, False)])
def test_a_place_in_a_row_of_word_numbers_is_no_group(trace, tmp_path, width, is_group):
    rng = np.random.default_rng(0)
    words = rng.integers(150, size=(1500, width))
    np.savez(tmp_path / "texts.npz", X=words, y=rng.integers(2, size=150)[words[:, 0]])
    load = f"texts = np.load('texts.npz')\nX, y = texts['X'], texts['y']\n{SPLIT}  # leak"
    run = trace(tables.plain(), load, FIT)
    run.assert_leaks("shared-group") if is_group else run.assert_honest()


def test_near_copies_in_the_file_are_a_doubt(trace):
    run = trace(tables.augmented(True), LOADED)
    run.assert_leaks("duplicate-rows")
    assert "doubtful  duplicate-rows" in run.stderr


@pytest.mark.parametrize("shuffle", [True, False])
def test_shuffled_days_are_found(trace, shuffle):
    script = f"""
    df = pd.read_csv("t.csv")
    train, test = train_test_split(df, shuffle={shuffle}, random_state=0)  # leak
    model = LinearRegression().fit(train[list("abc")], train.label)
    print(model.score(test[list("abc")], test.label))
    """
    run = trace(tables.days(True), script)
    run.assert_leaks("train-on-future") if shuffle else run.assert_honest()


@pytest.mark.parametrize(
    ("make", "rule", "code"),
    [
        (tables.refunds, "label-in-features", 0),
        (lambda leaks: tables.shops(True).drop(columns=[] if leaks else "rate"), "fit-on-test", 1),
        (lambda leaks: tables.balanced(True) if leaks else tables.plain(), "test-in-train", 1),
    ],
)
def test_what_was_done_to_the_file_is_found_with_the_line_that_loads_it(trace, make, rule, code):
    run = trace(make(True), LOADED)
    run.assert_no_fault()
    assert [each["rule"] for each in run.alarms] == [rule]
    assert {place["line"] for place in run.alarms[0]["locations"]} & run.lines("leak")
    assert run.code == code
    trace(make(False), LOADED).assert_honest()


def test_copies_hide_no_giveaway_and_pass_for_no_group(trace):
    for table, rules in (
        (tables.refunds(True), ["label-in-features"]),
        (tables.patients(False), []),
    ):
        script = LOADED.replace('"label")', '["label", "patient"], errors="ignore")')
        run = trace(pd.concat([table] * 3), script)
        assert [each["rule"] for each in run.alarms] == ["duplicate-rows", *rules]


def test_a_giveaway_that_the_script_drops_is_no_finding(trace):
    trace(tables.refunds(True), LOADED.replace('"label")', '["label", "refund"])')).assert_honest()


def test_a_label_among_very_many_columns_is_found(trace):
    script = f"""
table = np.loadtxt("t.csv", delimiter=",", skiprows=1)  # leak
X, y = table[:, <<:|:-1>>], table[:, -1]
{SPLIT}
{FIT}"""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 9, (120, 2100))).assign(label=np.arange(120) % 2)
    trace(table, projects.variant(script, True)).assert_leaks("label-in-features")
    trace(table, projects.variant(script, False)).assert_honest()


def test_the_scan_leaves_the_random_state_alone_and_minds_no_strict_settings(trace):
    strict = """
    import warnings
    np.random.seed(0), random.seed(0), np.seterr(all="raise"), warnings.simplefilter("error")
    """
    run = trace(
        tables.patients(True),
        strict,
        GROUPS["an index"],
        "print(np.random.rand())",
        options=["--strict"],
    )
    run.assert_leaks("shared-group")
    assert float(run.stdout.split()[-1]) == np.random.RandomState(0).rand()


STAGES = {
    "prepare.py": """
import pandas as pd
rows = pd.read_csv("raw.csv").drop(columns="patient")
test = rows.sample(160, random_state=0)  # leak
test.to_csv("test.csv", index=False)
rows.drop(test.index).to_csv("train.csv", index=False)
""",
    "train.py": """
import pandas as pd
train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
from sklearn.neighbors import KNeighborsClassifier
model = KNeighborsClassifier().fit(train.drop(columns="label"), train.label)
print(model.score(test.drop(columns="label"), test.label))
""",
}


@pytest.mark.parametrize("leaks", [True, False])
def test_a_column_that_an_earlier_stage_dropped_is_found_and_not_stored(tmp_path, leaks):
    folder = tmp_path / "project"
    folder.mkdir()
    tables.patients(leaks).to_csv(folder / "raw.csv", index=False)
    for name, source in STAGES.items():
        (folder / name).write_text(source)
    run = projects.caulk(folder, "exec", "sh", "-c", "python prepare.py && python train.py")
    if leaks:
        assert [each["evidence"]["column"] for each in run.alarms] == ["patient"], run.stderr
    else:
        run.assert_honest()
    stored = [path for path in (folder / ".caulk").rglob("*") if path.is_file()]
    assert stored
    assert not [path for path in stored if b"p017" in path.read_bytes()]
    assert not {"cells", "samples"} & {path.parent.name for path in stored}


@pytest.mark.parametrize("leaks", [True, False])
def test_copies_of_a_large_source_in_another_are_found(tmp_path, leaks):
    table = tables.plain(101_000)[["a", "label"]].assign(a=np.random.default_rng(0).random(101_000))
    table[:100_500].to_parquet(tmp_path / "train.parquet")
    table[100_200 if leaks else 100_500 :].to_parquet(tmp_path / "test.parquet")
    script = """
    train, test = pd.read_parquet("train.parquet"), pd.read_parquet("test.parquet")
    model = LogisticRegression().fit(train[["a"]], train.label)  # leak
    print(model.score(test[["a"]], test.label))
    """
    run = harness.trace(tmp_path, DATA, script)
    if leaks:
        assert [each["rule"] for each in run.alarms] == ["duplicate-rows"]
    else:
        run.assert_honest()
