"""A small forest and nearest neighbours, in place of a model that learns rows by heart."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caulk.scan.columns import Array, as_codes, is_text, is_whole
from caulk.scan.look_alikes import LookAlikes

MOST_ROWS = 2000
FOLDS = 4
_MOST_FEATURES = 40
_MOST_CLASSES = 50
_MOST_NUMBERED_CLASSES = 12
_DEPTH = 16
_TRIES = 4
_LEAF = 2
_NEIGHBOURS = (0.6, 0.25, 0.15)


class Outcome(NamedTuple):
    """How the stand-in did on some held-out rows."""

    losses: Array
    """Each row's squared error; for classes, that of their probabilities."""
    score: float


def mean_of(outcomes: Sequence[Outcome]) -> Outcome:
    losses, scores = zip(*outcomes, strict=True)
    return Outcome(np.mean(losses, axis=0), float(np.mean(scores)))


class StandIn:
    def __init__(self, features: Array, labels: Array, work: list[int]) -> None:
        """`work` is told the number of rows of each training."""
        self.features, self._work = features, work
        codes = as_codes(labels)
        levels = int(codes.max()) + 1
        has_classes = is_text(labels) or levels <= 2
        has_classes |= is_whole(labels) and levels <= _MOST_NUMBERED_CLASSES
        self.classes = min(levels, _MOST_CLASSES) if has_classes else 0
        self.levels = levels
        if has_classes:
            # The rarest classes count as one.
            ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
            self.y = np.minimum(ranks[codes], _MOST_CLASSES - 1)
            self.targets = np.eye(self.classes, dtype=np.float32)[self.y]
        else:
            # A few outliers would otherwise decide every comparison.
            values = labels.astype(float)
            low, high = np.quantile(values, [0.005, 0.995])
            values = np.clip(values, low, high) if low < high else values
            self.y = (values - values.mean()) / (values.std() or 1)
            self.targets = self.y[:, None]
        self.metric = {0: "R2", 2: "AUC"}.get(self.classes, "accuracy")

    def spread(self, rows: Array) -> float:
        """The loss of always predicting the mean of these rows."""
        return float(self.targets[rows].var(axis=0).sum())

    def gaps(self, one: Array, other: Array) -> Array:
        """Half the squared distance between the labels of two rows. Its mean is `spread`."""
        first, second = self.y[one], self.y[other]
        gaps: Array = first != second if self.classes else (first - second) ** 2 / 2
        return gaps

    def left_by_each(self, features: Array, rows: Array) -> Array:
        """The share of the label's variance that each feature alone leaves unexplained.

        With the rows sorted by a feature that determines the label, neighbours have equal labels.
        """
        rows = np.random.default_rng(0).permutation(rows)
        order = rows[np.argsort(features[rows].T, axis=1, kind="stable")]
        left: Array = self.gaps(order[:, 1:], order[:, :-1]).mean(axis=1)
        return left / (self.spread(rows) or 1)

    @functools.cached_property
    def _merits(self) -> Array:
        most = min(4 * MOST_ROWS, max(600_000 // self.features.shape[1], 200))
        rows = np.random.default_rng(0).permutation(len(self.y))[:most]
        merits: Array = np.clip(1 - self.left_by_each(self.features, rows), 0, 0.3) + 0.02
        return merits

    def _used(self, without: Array | None = None) -> Array:
        merits = self._merits if without is None else self._merits * ~without
        best: Array = np.argsort(-merits, kind="stable")
        return best[: min(_MOST_FEATURES, int((merits > 0).sum()))]

    @functools.cached_property
    def look_alikes(self) -> LookAlikes:
        return LookAlikes(self.features[:, self._used()])

    def predict(self, rows: Array, folds: Array, without: Array | None = None) -> Array:
        """For each of `rows`, what the two models predict from the other folds.

        Fold -1 is only trained on. `without` marks the features to leave out.
        """
        used, targets = self._used(without), self.targets[rows]
        if not len(used):
            return np.broadcast_to(targets.mean(axis=0), (2, *targets.shape))
        ranks = np.column_stack([as_codes(self.features[rows, at]) for at in used]).astype(float)
        self._work.append(len(rows))
        odds = self._merits[used] / self._merits[used].sum()
        by_forest = self._forest(rows, ranks, odds, folds)
        return np.stack([by_forest, _by_neighbours(ranks, odds, folds, targets)])

    def _forest(self, rows: Array, ranks: Array, odds: Array, folds: Array) -> Array:
        rng, held = np.random.default_rng(0), np.unique(folds[folds >= 0])
        trees = int(np.clip(16_000 // (len(rows) * FOLDS), 4, 12))
        is_train = folds != np.repeat(held, trees)[:, None]
        y = self.y[rows]
        # Each tree tells the classes apart along a direction of its own.
        aims = rng.normal(size=(len(is_train), self.classes))[:, y] if self.classes else y
        leaves = _grow(ranks, aims, is_train, odds, rng)
        trained, tested = np.nonzero(is_train), np.nonzero(~is_train)
        size, width = int(leaves.max()) + 1, self.targets.shape[1]
        if self.classes:
            sums = np.bincount(leaves[trained] * width + y[trained[1]], minlength=size * width)
        else:
            sums = np.bincount(leaves[trained], y[trained[1]], size)
        counts = np.bincount(leaves[trained], minlength=size).clip(1)
        votes = (sums.reshape(size, width) / counts[:, None])[leaves[tested]]
        predicted = np.zeros((len(rows), width))
        np.add.at(predicted, tested[1], votes / trees)
        return predicted

    def outcome(self, rows: Array, predicted: Array) -> Outcome:
        """That of the best blend of the two models."""
        blends = (share * predicted[0] + (1 - share) * predicted[1] for share in (1, 0.7, 0.3))
        return min((self._scored(rows, each) for each in blends), key=lambda it: it.losses.sum())

    def _scored(self, rows: Array, predicted: Array) -> Outcome:
        """The loss is taken after the best pull towards the mean, as small models are noisy."""
        mean = self.targets.mean(axis=0)
        truth, guess = self.targets[rows] - mean, predicted - mean
        pull = np.clip((truth * guess).sum() / ((guess**2).sum() or 1), 0, 1)
        losses = ((truth - pull * guess) ** 2).sum(axis=1)
        if self.classes == 2:
            return Outcome(losses, _auc(self.y[rows] == 1, predicted[:, 1]))
        if self.classes:
            return Outcome(losses, float((predicted.argmax(axis=1) == self.y[rows]).mean()))
        return Outcome(losses, float(1 - losses.mean() / (self.spread(rows) or 1)))

    def validate(
        self, rows: Array, units: Array, without: Array | None = None, seed: int = 0
    ) -> Outcome:
        """Cross-validate on `rows`, keeping those with equal `units` in one fold."""
        return self.outcome(rows, self.predict(rows, folds_of(units, seed), without))


def folds_of(units: Array, seed: int = 0) -> Array:
    """Folds of about equal size, in an order that owes nothing to that of the units."""
    codes = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(codes)
    order = np.random.default_rng(seed).permutation(len(sizes))
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    folds: Array = (middles * FOLDS // len(units)).astype(int)[np.argsort(order)][codes]
    return folds


def certainty(better: Outcome, worse: Outcome, units: Array) -> float:
    """By how many standard errors `worse` is worse, where the rows of a unit count as one."""
    both = worse.losses + better.losses
    # A few huge errors would otherwise make up both the difference and its noise.
    differences = (worse.losses - better.losses) / (both + np.median(both) + 1e-12)
    codes = np.unique(units, return_inverse=True)[1]
    count, mean = int(codes.max()) + 1, differences.mean()
    spread = (np.bincount(codes, differences - mean) ** 2).sum() * count / max(count - 1, 1)
    return float(differences.sum() / np.sqrt(spread + 1e-12)) if count > 1 else 0.0


def figures(metric: str, with_leak: Outcome, without: Outcome, note: str) -> dict[str, object]:
    """Both scores as a finding's evidence. `note` has a place for each."""
    said = note.format(f"{with_leak.score:z.2f}", f"{without.score:z.2f}")
    return {
        "metric": metric,
        "stand_in": round(with_leak.score, 3),
        "stand_in_without_leak": round(without.score, 3),
        "notes": [f"a stand-in model's {metric} is {said}"],
    }


def _auc(is_positive: Array, scores: Array) -> float:
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    pairs = len(negatives) * len(positives)
    return float(below.sum() / (2 * pairs)) if pairs else 0.5


def _by_neighbours(ranks: Array, odds: Array, folds: Array, targets: Array) -> Array:
    places = (ranks - ranks.mean(axis=0)) / (ranks.std(axis=0) + 1e-9) * np.sqrt(odds)
    places = places.astype(np.float32)
    # Among equally near rows the first wins, and the order of a file must not decide.
    order, predicted = np.random.default_rng(0).permutation(len(ranks)), np.zeros(targets.shape)
    for fold in np.unique(folds[folds >= 0]):
        tested, trained = np.flatnonzero(folds == fold), order[folds[order] != fold]
        distances = places[tested] @ (-2 * places[trained].T)
        distances += (places[trained] ** 2).sum(axis=1)
        for weight in _NEIGHBOURS:
            nearest = distances.argmin(axis=1)
            predicted[tested] += weight * targets[trained[nearest]]
            distances[np.arange(len(tested)), nearest] = np.inf
    return predicted


def _grow(
    ranks: Array, aims: Array, is_train: Array, odds: Array, rng: np.random.Generator
) -> Array:
    """The leaf of each row in each tree. All the trees grow together, a level at a time."""
    trees, count = is_train.shape
    flat, trains = ranks.astype(np.float32).ravel(), is_train.ravel().astype(np.float32)
    weight = trains * (0.2 + rng.exponential(size=len(trains))).astype(np.float32)
    aim = weight * np.broadcast_to(aims, is_train.shape).astype(np.float32).ravel()
    start = np.tile(np.arange(count) * ranks.shape[1], trees)
    # The rows of each node stay next to each other, so that a node's sum is that of a slice.
    live, sizes = np.arange(trees * count), np.full(trees, count)
    leaves, named = np.zeros(len(live), np.int64), 0
    for _ in range(_DEPTH):
        nodes, weights, aimed = len(sizes), weight[live], aim[live]
        summed = functools.partial(np.add.reduceat, indices=np.cumsum(sizes) - sizes, axis=-1)
        node, total = np.arange(nodes).repeat(sizes), summed(weights) + 1e-12
        features = rng.choice(len(odds), (_TRIES, nodes), p=odds)
        values = flat.take(start[live] + features.repeat(sizes, axis=1))
        is_above = values > (summed(weights * values) / total + 0.01).repeat(sizes, axis=1)
        above = summed(weights * is_above)
        lead = summed(aimed * is_above) - summed(aimed) * above / total
        best = (lead**2 / (above * (total - above) + 1e-6)).argmax(axis=0)
        node = 2 * node + is_above.take(best[node] * len(live) + np.arange(len(live)))
        leaves[live] = named + node
        named += 2 * nodes
        learners, sizes = (np.bincount(node, each, 2 * nodes) for each in (trains[live], None))
        # A node without held-out rows has nothing to predict.
        grows = (learners > _LEAF) & (sizes > learners)
        if not grows.any():
            break
        kept = np.flatnonzero(grows[node])
        order = np.argsort(node[kept].astype(np.min_scalar_type(2 * nodes)), kind="stable")
        live, sizes = live[kept[order]], sizes[grows]
    return np.unique(leaves, return_inverse=True)[1].reshape(trees, count)
