"""The rules of `caulk.splits`, `caulk split` and `caulk clock`."""

from caulk.core.rules import Rule

RULES = (
    Rule(
        "shared-row",
        "The same row is on two sides of the split.",
        "Give each row to one side.",
        "Copies of a row under another index (see duplicate-rows).",
    ),
    Rule(
        "shared-group",
        "A group, such as a subject, session or site, has rows on both sides of the split.",
        "Split by group, so that all of a group's rows fall on one side.",
        "Missing ids, and one group under two ids. A group that was not named is found only by "
        "`caulk run` and `caulk scan`, and only if it clearly raises a score.",
    ),
    Rule(
        "window-overlap",
        "Windows on different sides share samples of one recording.",
        "Split by recording or cut each recording in time, and drop the training windows that "
        "straddle the cut.",
        "A filter that ran before the windows were cut, and so mixed neighbouring samples (set a "
        "gap for that), and one recording under two ids.",
    ),
    Rule(
        "gap-too-small",
        "Rows on different sides lie closer in time than the required gap or one time step.",
        "Drop the training rows beside each boundary, or move the sides further apart.",
        "Whether the gap is long enough for the signal to decorrelate.",
    ),
    Rule(
        "train-on-future",
        "The model trains on rows that are later than rows it is scored on.",
        "Cut in time: train on the earliest rows, validate on the next, and test on the last.",
        "Features of an early row that were computed from later data (use `caulk lookahead`). "
        "A time column that was not named is found only by `caulk run` and `caulk scan`, and only "
        "if later rows are clearly harder to predict.",
    ),
    Rule(
        "constant-label",
        "A recording with only one label lies on both sides, so recognising it gives the label.",
        "Keep each recording on one side.",
        "Labels that are constant over long blocks within a recording.",
    ),
    Rule(
        "missing-id",
        "Some rows have no subject, session, recording or group id, so they were not compared.",
        "Fill the ids in, or leave those rows out of the split.",
        "Placeholders such as 0 or -1, which are read as ids.",
    ),
    Rule(
        "look-alike-ids",
        "Ids differ only by case, spaces, leading zeros or type, and may name one group.",
        "Spell each id in one way.",
        "Other spellings of one id, such as sub-1 and subject-1.",
    ),
    Rule(
        "labels-or-positions",
        "The indices were read as positions (iloc), but as index labels (loc) they would select "
        "other rows.",
        "Turn labels into positions with frame.index.get_indexer(labels), or pass the columns as "
        "arrays if the indices are positions already.",
        "Labels given beside plain arrays, which have no index to compare.",
    ),
    Rule(
        "fit-beyond-train",
        "An estimator was fitted on more rows than the training side has.",
        "Fit on the training rows only.",
        "A fit on test rows, if the number of rows is no larger. Oversampling the training rows "
        "also raises the count, and is no leak.",
    ),
    Rule(
        "unchecked-fit",
        "A guarded estimator was fitted on data that the guard could not read.",
        "Pass the rows as an array, a frame, a sparse matrix or a list.",
        "Whether that data held test rows.",
    ),
    Rule(
        "run-overlap",
        "Simulation runs on different sides cover the same simulated time.",
        "Move or trim the runs, so that each stretch of simulated time is on one side.",
        "Runs that share an initial state or a random seed without sharing time.",
    ),
    Rule(
        "shared-run",
        "One simulation run is listed on two sides.",
        "List each run on one side.",
        "One run under two ids.",
    ),
    Rule(
        "unmatched-run",
        "A run is in the manifest but has no metadata, or the reverse, so it was not checked.",
        "Add the missing rows, or remove runs that are not used.",
        "Runs that are in neither table.",
    ),
    Rule(
        "wall-clock-order",
        "A training run was started after the first test run.",
        "Review whether test results shaped that run, and whether the clocks are recorded rightly.",
        "Runs without a start time, and machines whose clocks disagree.",
    ),
)
