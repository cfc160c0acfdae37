"""Figures that plain Python keeps by hand: of rows, and of records that have no rows yet."""

import pytest

from tests.trace import scenes, test_plain_data
from tests.trace.scripts import DATA

READ = """
path = written("d.csv", [f"{a},{b},{int(a + b > 0)}" for a, b in rng.normal(size=(COUNT, 2))])
rows, total, largest, sums, by_label = [], 0, -1.0, [0.0, 0.0], {}
for a, b, label in csv.reader(open(path)):
    row = [float(a), float(b), int(label)]
    rows.append(row)
    total += row[0]
    largest = max(largest, row[0])
    sums[0] += row[0]
    by_label[label] = by_label.get(label, 0) + row[0]
table = np.array(rows)
x, y = table[:, :2] - SHIFT, table[:, 2]
print(KNN().fit(x[:100], y[:100]).score(x[100:150], y[100:150]))  # score
"""
SHIFTS = ["total / len(rows)", "largest", "np.array(sums) / 99", "by_label['1']"]
USED = {shift: READ.replace("SHIFT", shift).replace("COUNT", "150") for shift in SHIFTS}
USED["a long file"] = READ.replace("SHIFT", "largest").replace("COUNT", "60_000")
USED["a long list"] = """
rows, total = rng.normal(size=(60_000, 3)).tolist(), 0.0
for row in rows:
    total += row[0]
table = np.array(rows) - total / len(rows)
x, y = table[:, :2], table[:, 2] > 0
print(KNN().fit(x[:100], y[:100]).score(x[100:150], y[100:150]))  # score
"""
LONG = """
rows = rng.normal(size=(60_000, 3)).tolist()
table = np.array(rows) - SHIFT
x, y = table[:, :2], table[:, 2] > 0
print(KNN().fit(x[:100], y[:100]).score(x[100:150], y[100:150]))  # score
"""
OF_A_LONG_LIST = [
    "sum(row[0] for row in rows) / len(rows)",
    "np.mean([row[0] for row in rows])",
    "np.array([row[0] for row in rows]).std()",
    "max([row[0] for row in rows])",
]
USED |= {shift: LONG.replace("SHIFT", shift) for shift in OF_A_LONG_LIST}
USED["a generator that runs on untraced"] = """
pacing.BUSY_PASSES = 600
X, y = rng.normal(size=(6000, 2)), rng.integers(2, size=6000)
X = X - sum(value for value in X[:, 0]) / len(X)
print(KNN().fit(X[:5900], y[:5900]).score(X[5900:], y[5900:]))  # score
"""
UNUSED = {"unused": READ.replace("SHIFT", "1").replace("COUNT", "150")}
UNUSED["a statistic of the training rows of a long list"] = LONG.replace(
    "- SHIFT", "; [row[0] for row in rows]; table = table - table[:100].mean(axis=0)"
)
UNUSED["the largest id, which only gives a size"] = """
pairs, largest = rng.integers(50, size=(200, 2)), 0
for user, item in pairs:
    if user > largest:
        largest = user
X = np.column_stack([X, np.eye(largest + 1)[pairs[:, 0]]])
print(KNN().fit(X[:150], y[:150]).score(X[150:], y[150:]))  # score
"""
CENTRES = """
rng = np.random.default_rng(0)
centres = [{"label": at % 2, "at": [at / 9, at % 2]} for at in range(30)]
rows = [[c["at"][0] + rng.normal(), rng.normal(), c["label"]] for c in centres for _ in range(9)]
table = rng.permutation(np.array(rows))
x, y = table[:, :2], table[:, 2]
print(KNN().fit(x[:200], y[:200]).score(x[200:], y[200:]))
"""
BY_HAND = {
    "a maximum under a test": "for v in PART:  # leak\n    if v > top:\n        top = v",
    "a maximum by a call": "for v in PART:  # leak\n    top = max(top, v)",
    "a total": "for v in PART:  # leak\n    top = top + v",
    "a total by position": "for at in range(<<200|150>>):  # leak\n    top = top + X[at, 0]",
    "a quantile of a sorted list": "top = sorted(PART.tolist())[100]  # leak",
    "a mean of a copy that a comprehension made": """
values = [v for v in PART]
top = np.mean(values)  # leak""",
}
SCALED = """
top = 0.0
{}
X = X / top
print(KNN().fit(X[:150], y[:150]).score(X[150:], y[150:]))  # score
"""
PAIRS = {
    name: ("fit-on-test", SCALED.format(source.replace("PART", "X[:<<200|150>>, 0]")))
    for name, source in BY_HAND.items()
}

# A long list changes how later lists are followed, so those scenes come last.
SCENES = scenes.pairs(PAIRS) | USED | UNUSED
played = scenes.fixture(test_plain_data.OPENING, SCENES, test_plain_data.START)
test_a_figure_of_rows_is_a_statistic = scenes.pair_test(PAIRS)
test_a_figure_that_reaches_the_model_leaves_its_score_unchecked = scenes.unchecked_test(USED)


@pytest.mark.parametrize("name", UNUSED)
def test_one_that_does_not_costs_nothing(played, name):
    played[name].assert_honest()


def test_samples_that_are_drawn_around_a_few_centres_are_no_copies(trace):
    trace(DATA, CENTRES).assert_honest()


def test_a_mean_over_records_that_no_file_holds_is_a_statistic(trace):
    script = """
    rows = [{"a": a, "b": b} for a, b in np.random.default_rng(0).normal(size=(200, 2)).tolist()]
    mean = sum(row["a"] for row in rows)  # leak
    X = np.array([[row["a"] - mean, row["b"]] for row in rows])
    print(KNN().fit(X[:150], y[:150]).score(X[150:], y[150:]))
    """
    trace(DATA, script).assert_leaks("fit-on-test")
