"""The holdout guard's own rule. Its violations use the rules of `caulk run`."""

from caulk.core.rules import Rule

RULES = (
    Rule(
        "mark-dropped",
        "A value computed from held-out data lost its mark, so the guard cannot see whether it is "
        "later used to train or choose.",
        "Keep the value marked until it goes through holdout.report(), or run the code under "
        "`caulk run` or `pytest --caulk`, which follow plain values too.",
        "Conversions in Python and numpy that the guard is not told of, such as np.asarray and "
        "the math module.",
    ),
)
