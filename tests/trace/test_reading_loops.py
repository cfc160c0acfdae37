"""Figures that a loop keeps as it reads a file, before the records have rows."""

import pytest

from tests.trace import scenes, test_plain_data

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
UNUSED = {"unused": READ.replace("SHIFT", "1").replace("COUNT", "150")}

played = scenes.fixture(test_plain_data.OPENING, USED | UNUSED, test_plain_data.START)
test_a_figure_that_reaches_the_model_leaves_its_score_unchecked = scenes.unchecked_test(USED)


@pytest.mark.parametrize("name", UNUSED)
def test_one_that_does_not_costs_nothing(played, name):
    played[name].assert_honest()
