"""The rules of `caulk run`, in the order of how much each usually matters."""

from caulk.core.rules import Rule

RULES = (
    Rule(
        "test-in-train",
        "Scored rows, or copies, resamples or overlapping windows of them, were trained on.",
        "Split first. Resample, augment and cut windows within each side, and fit a new model "
        "on the training rows only.",
        "Rows that were synthesised before the run, except between two others as SMOTE does (for "
        "copies, see duplicate-rows), and rows that a downloaded model was trained on.",
    ),
    Rule(
        "duplicate-rows",
        "Distinct source rows with the same content sit on both sides, beyond what chance "
        "explains.",
        "Drop the copies before the split, or keep each row and its copies on one side.",
        "Near-copies of texts or images (use `caulk overlap`), and copies in tables so coarse "
        "that many rows are equal by chance.",
    ),
    Rule(
        "label-in-features",
        "A row's own label reaches its features.",
        "Drop the label, and whatever was computed from it, from the features. Shift a rolling "
        "figure by one row, and learn target encodings from other rows.",
        "A column of the source data that tells only a part of the label, or that stands out "
        "little from the other columns.",
    ),
    Rule(
        "tuned-on-test",
        "The scored rows chose a checkpoint, hyper-parameter, seed, model, threshold, stopping "
        "point or calibration.",
        "Choose on validation rows, then score the winner once on rows that took no part in "
        "the choice.",
        "Choices made by eye, in an earlier run, or inside a library that caulk does not know.",
    ),
    Rule(
        "fit-on-test",
        "A transformer or a statistic learned from the scored rows.",
        "Split first, then fit the transformer or compute the statistic on the training rows "
        "only. Under cross-validation, put it in a Pipeline.",
        "Statistics that were typed in as constants, or applied before the run, other than the "
        "label's means by category and standardising.",
    ),
    Rule(
        "no-held-out-score",
        "Every reported score is on training rows.",
        "Hold some rows out before fitting, and score those.",
        "Whether a score on training rows is being quoted as more than that.",
    ),
    Rule(
        "best-of-reported",
        "The code names the best of several scores that it also reports in full.",
        "Quote all of the scores, or score the winner again on rows that took no part in the "
        "choice.",
        "Which of the printed scores ends up being quoted.",
    ),
)
