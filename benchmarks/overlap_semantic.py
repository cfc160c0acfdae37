"""Precision and recall of `caulk overlap --semantic`, on pairs that people scored from 0 to 5.

    python benchmarks/overlap_semantic.py VALIDATION TEST

The files are JSON Lines as in JSTS, or CSV without a header as in STS-B. A score of 4 or more
counts as a paraphrase. The default threshold has the best F1 on the validation pairs of JSTS, so
test pairs that share a sentence with a validation pair are left out.
"""

import csv
import json
import sys

import numpy as np

from caulk.overlap import semantic
from caulk.overlap.arguments import with_model
from caulk.overlap.settings import Settings

PARAPHRASE, SIMILAR = 4, 3


def read_pairs(path):
    with open(path, encoding="utf-8", newline="") as file:
        if path.endswith(".csv"):
            return [(one, other, float(score)) for one, other, score in csv.reader(file)]
        return [(it["sentence1"], it["sentence2"], it["label"]) for it in map(json.loads, file)]


def show(name, flagged, scores):
    right = flagged & (scores >= PARAPHRASE)
    print(
        f"{name}: {flagged.sum()} flagged, precision {right.sum() / flagged.sum():.2f}, "
        f"recall {right.sum() / (scores >= PARAPHRASE).sum():.2f}, "
        f"{(scores[flagged] >= SIMILAR).mean():.0%} scored {SIMILAR} or more"
    )


def main(validation, test):
    seen = {text for pair in read_pairs(validation) for text in pair[:2]}
    pairs = [pair for pair in read_pairs(test) if seen.isdisjoint(pair[:2])]
    scores = np.array([pair[2] for pair in pairs])
    print(f"{len(pairs)} pairs, {(scores >= PARAPHRASE).sum()} paraphrases")
    settings = with_model(Settings(normalize="unicode"), True, None, print)
    one, other = (semantic.embed(settings, [pair[at] for pair in pairs]) for at in (0, 1))
    cosines = (one * other).sum(axis=1)
    for threshold in (0.86, 0.89, settings.semantic_threshold, 0.95, 0.97):
        show(f"from a cosine of {threshold}", cosines >= threshold, scores)


if __name__ == "__main__":
    main(*sys.argv[1:])
