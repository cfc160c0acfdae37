"""The rules of `caulk run`, in the order of how much each usually matters."""

from caulk.core.rules import Rule

RULES = (
    Rule(
        "test-in-train",
        "The model was trained on the rows that it is scored on, or on copies, resamples or "
        "overlapping windows of them.",
        "Split first. Resample, augment and cut windows within each side, and fit a new model "
        "on the training rows only.",
        "Synthetic rows that were made before the run, unless SMOTE or a like method made them "
        "(for exact copies, see duplicate-rows), and rows that a downloaded model was trained on.",
    ),
    Rule(
        "duplicate-rows",
        "The data holds duplicate rows, and more of them are in both train and test than chance "
        "explains.",
        "Drop the copies before the split, or keep each row and its copies on one side.",
        "Near-copies of texts or images (use `caulk overlap`), and copies in tables with so few "
        "distinct values that many rows are equal by chance.",
    ),
    Rule(
        "label-in-features",
        "A row's features contain its own label, or something computed from it.",
        "Drop the label, and whatever was computed from it, from the features. Shift a rolling "
        "mean of the label by one row, and learn target encodings from other rows.",
        "A column of the source data that tells only a part of the label, or that stands out "
        "little from the other columns.",
    ),
    Rule(
        "tuned-on-test",
        "A checkpoint, hyper-parameter, seed, model, threshold, stopping point or calibration was "
        "chosen on the same rows that it is scored on.",
        "Choose on validation rows, then score the winner once on rows that took no part in "
        "the choice.",
        "Choices that you made by looking at the scores, or that were made in an earlier run, or "
        "inside a library that caulk does not know.",
    ),
    Rule(
        "fit-on-test",
        "A transformer or a statistic learned from the scored rows.",
        "Split first, then fit the transformer or compute the statistic on the training rows "
        "only. Under cross-validation, put it in a Pipeline.",
        "Statistics that were typed in as constants. In a file that was prepared before the run, "
        "only target encoding and standardising are found.",
    ),
    Rule(
        "no-held-out-score",
        "Every reported score is on training rows.",
        "Hold some rows out before fitting, and score those.",
        "Whether a score on training rows is being quoted as a test score.",
    ),
    Rule(
        "best-of-reported",
        "The code prints several scores on the same rows, and also says which is best.",
        "Quote all of the scores, or score the winner again on rows that took no part in the "
        "choice.",
        "Which of the printed scores ends up being quoted.",
    ),
)
