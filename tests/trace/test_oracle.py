"""Pipelines of random steps, checked against what really depends on the held-out rows.

The oracle runs each one plainly, changes the held-out rows, and runs it again. If the model or its
prediction for an unchanged row differs, the score must not be clean. If not, it must not be leaked.
"""

import contextlib
import io
import random

import numpy as np
import pytest

from tests.trace import scenes, toolbox

OPENING = """
import copy, json, pickle, sqlite3, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pandas as pd
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.preprocessing import StandardScaler

SEEDS = iter(range(1000))

def data(change):
    rng = np.random.default_rng(next(SEEDS))
    table, labels = rng.normal(size=(80, 4)), rng.normal(size=80)
    if change:
        table[61:], labels[60:] = rng.normal(change, 9, (19, 4)), rng.normal(-change, 9, 20)
        table[61:, change % 4] *= 50
    return table.copy(), labels.copy()
"""
START = "X, y = data(CHANGE)"
SPLIT = "A, B, a, b = X[:60].copy(), X[60:].copy(), y[:60], y[60:]"
END = """
model = Ridge().fit(A, a)
predicted = model.predict(B)
print(mean_absolute_error(b, predicted))  # score
"""

LEARN = [
    "v = {T}.mean(axis=0)",
    "v = StandardScaler().fit({T}).mean_",
    "v = pd.DataFrame({T}).median().to_numpy()",
    "v = toolbox.mean({T})",
    "v = toolbox.summary({T})['mean']",
    "v = toolbox.summary({T})['largest'] * np.ones(4)",
    "v = float(toolbox.summary({T})['text']) * np.ones(4)",
    "v = np.eye(4)[toolbox.widest({T})]",
    "v = toolbox.Centre().learn({T}).mean",
    "found = {{}}\ntoolbox.fill(found, {T})\nv = found['mean']",
    "toolbox.remember({T})\nv = toolbox.recall()",
    "v = np.zeros(4)\nnp.add.at(v, np.arange(len({T})) % 4, {T}[:, 0])",
    "names = {{'T': {T}}}\nexec('v = T.mean(axis=0)', names)\nv = names['v']",
    "v = eval('T.mean(axis=0)', {{'T': {T}}})",
    "class Settings:\n    v = {T}.mean(axis=0)\nv = Settings.v",
    "with ThreadPoolExecutor(2) as pool:\n    v = pool.submit(np.mean, {T}, axis=0).result()",
    "with ThreadPoolExecutor(2) as pool:\n"
    "    v = np.array(list(pool.map(lambda at: int(100 * {T}[:, at].max()), range(4)))) / 100",
]
CARRY = [
    "",
    "v = toolbox.same(v)",
    "v = pickle.loads(pickle.dumps(copy.deepcopy(v)))",
    "np.save('v.npy', v)\nv = np.load('v.npy')",
    "toolbox.save(v, 'v.json')\nv = toolbox.load('v.json')",
    "with open('w.json', 'w') as file:\n    json.dump(v.tolist(), file)\n"
    "v = toolbox.load('w.json')",
    "v = np.array(json.loads(json.dumps(v.tolist())))",
    "v = np.array([float(word) for word in ' '.join(f'{x}' for x in v).split()])",
    "box = []\nworker = threading.Thread(target=lambda: box.append(v * 1))\n"
    "worker.start()\nworker.join()\nv = box[0]",
    "base = sqlite3.connect(':memory:')\nbase.execute('create table t (a, b, c, d)')\n"
    "base.cursor().execute('insert into t values (?, ?, ?, ?)', v.tolist())\n"
    "v = np.array(base.execute('select * from t').fetchone())",
]
USE = [
    "A, B = np.tanh(A - v), np.tanh(B - v)",
    "B = B + v",
    "A = A * (2 + np.sin(v))",
    "toolbox.look(v)",
    "toolbox.Tracker().log(v)",
]
ON_A_TABLE = [
    "{T} = np.sin({T})",
    "{T} = toolbox.squash({T})",
    "{T} = toolbox.centre({T})",
    "toolbox.centre_in_place({T})",
    "{T} = toolbox.Centre().learn_and_apply({T})",
    "{T} = StandardScaler().fit_transform({T})",
    "toolbox.look({T})",
    "np.savetxt('t.txt', {T})\n{T} = np.loadtxt('t.txt')",
    "toolbox.save(np.sin({T} - {T}.mean()), 't.json')\n{T} = toolbox.load('t.json')",
]
FAULTS = [
    *("algebra.combine", "reducing.statistic", "branches.under", "containers.gather"),
    *("containers.set_slot", "models.fit", "models.prediction", "output.show", "unknown.call"),
]
INJECT = """
import itertools
from caulk.flow import {module} as part
def failing(*args, calls=itertools.count(1), real=part.{name}, **kwargs):
    if next(calls) == {call}:
        raise RuntimeError("injected")
    return real(*args, **kwargs)
part.{name} = failing
"""


def pipeline(seed):
    pick = random.Random(seed).choice
    steps = [pick(ON_A_TABLE).format(T="X")] if pick(range(4)) == 0 else []
    steps.append(SPLIT)
    for _ in range(pick([1, 1, 2])):
        if pick(range(4)) == 0:
            steps.append(pick(ON_A_TABLE).format(T=pick("AB")))
        else:
            steps += [pick(LEARN).format(T=pick("AAXB")), pick(CARRY), pick(USE)]
    return "\n".join([*filter(None, steps), END])


def depends_on_test_rows(source, folder):
    outcomes = []
    for change in range(5):
        names = {"toolbox": toolbox, "CHANGE": change}
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
            exec(scenes.joined(OPENING, START, source), names)
        outcomes.append([*names["model"].coef_, names["model"].intercept_, names["predicted"][0]])
    return not np.allclose(outcomes, outcomes[0], rtol=1e-9, atol=1e-9)


def check(scene, source, folder):
    verdicts = scene.verdicts_at("score")
    if not depends_on_test_rows(source, folder):
        assert "leaked" not in verdicts, source
    elif "clean" in verdicts:
        # The one accepted assumption, which the report must then list.
        notes = scene.run.report["figures"]["notes"]
        assert any(f"train.py:{line} is unknown" in n for n in notes for line in scene.lines), (
            source
        )


PIPELINES = {seed: pipeline(seed) for seed in range(200)}
played = scenes.fixture(scenes.joined(toolbox.INSTALL, OPENING, "CHANGE = 0"), PIPELINES, START)


@pytest.mark.parametrize("seed", PIPELINES)
def test_a_verdict_agrees_with_the_oracle(played, tmp_path, seed):
    assert len(played[seed].verdicts_at("score")) == 1
    check(played[seed], PIPELINES[seed], tmp_path)


def test_most_honest_pipelines_are_proved_clean(played, tmp_path):
    honest = [s for s, source in PIPELINES.items() if not depends_on_test_rows(source, tmp_path)]
    clean = [seed for seed in honest if played[seed].verdicts_at("score") == {"clean"}]
    assert 60 < len(honest) < 160
    assert len(clean) > 0.85 * len(honest)


@pytest.mark.parametrize("seed", range(27))
def test_an_error_in_the_tracer_turns_no_verdict_into_its_opposite(trace, tmp_path, seed):
    module, name = FAULTS[seed % len(FAULTS)].split(".")
    inject = INJECT.format(module=module, name=name, call=1 + seed // len(FAULTS))
    run = trace(toolbox.INSTALL, OPENING, "CHANGE = 0", START, inject, PIPELINES[seed])
    assert run.report["figures"]["exit_code"] == 0
    check(scenes.Scene(run, range(1000)), PIPELINES[seed], tmp_path)
    assert run.verdicts or run.code == 3
