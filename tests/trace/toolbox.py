"""Stands for any installed library that caulk has no description of.

`INSTALL` makes it one for a traced script.
"""

import json
import textwrap

import numpy as np

INSTALL = textwrap.dedent(f"""
    import os, shutil, sys
    os.makedirs("site-packages", exist_ok=True)
    shutil.copy({__file__!r}, "site-packages")
    sys.path.append("site-packages")
    import toolbox
    """)

_kept = []


def mean(table):
    return np.asarray(table).mean(axis=0)


def summary(table):
    return {"mean": mean(table), "largest": float(np.max(table)), "text": str(np.max(table))}


def widest(table):
    return int(np.asarray(table).std(axis=0).argmax())


def squash(table):
    return np.tanh(table)


def centre(table):
    return table - mean(table)


def centre_in_place(table):
    table -= mean(table)


def shuffled(table, labels):
    order = np.random.default_rng(0).permutation(len(table))
    return table[order], labels[order]


def split(table, labels):
    table, labels = shuffled(table, labels)
    return table[:150], table[150:], labels[:150], labels[150:]


def without_outliers(table, labels):
    usual = np.abs(table[:, 0] - table[:, 0].mean()) < table[:, 0].std()
    return table[usual], labels[usual]


def augment(table, labels):
    return np.vstack([table, table * 1.01]), np.concatenate([labels, labels])


def fill(found, table):
    found["mean"] = mean(table)


def remember(table):
    _kept[:] = [mean(table)]


def recall():
    return _kept[0].copy()


def save(table, path):
    with open(path, "w") as file:
        json.dump(np.asarray(table).tolist(), file)


def load(path):
    with open(path) as file:
        return np.array(json.load(file))


def look(*values):
    return len(str(values))


def same(value):
    return np.array(value)


def position_of_best(scores):
    return scores.index(max(scores))


def tune(objective, candidates):
    return max(candidates, key=objective)


def accuracy(truth, predicted):
    return float(np.mean(np.asarray(truth) == predicted))


def evaluate(model, table, labels):
    return {"accuracy": accuracy(labels, model.predict(table))}


class Centre:
    def learn(self, table):
        self.mean = mean(table)
        return self

    def apply(self, table):
        return table - self.mean

    def learn_and_apply(self, table):
        return self.learn(table).apply(table)


class RunningMean:
    total, count = 0, 0

    def centre(self, row):
        self.total, self.count = self.total + row, self.count + 1
        return row - self.total / self.count


class Model:
    def learn(self, table, labels):
        self.weights = np.linalg.lstsq(table, 2.0 * labels - 1, rcond=None)[0]

    def apply(self, table):
        return (table @ self.weights > 0).astype(int)


class Tracker:
    def __init__(self):
        self.lines = []

    def log(self, value):
        self.lines.append(str(value))
