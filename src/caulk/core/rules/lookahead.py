"""The rules of `caulk lookahead`."""

from caulk.core.rules import Rule

RULES = (
    Rule(
        "reads-future",
        "A feature, or which output rows exist, depends on source rows that were not yet known.",
        "Filter each source on the time at which its rows became known before joining, filling "
        "or aggregating, and let windows end at the row's own time.",
        "Values that were revised in place, tables with no time column, data that the pipeline "
        "does not take from its sources, and a leak in a few rows that none of the tested moments "
        "falls on.",
    ),
    Rule(
        "undeclared-source",
        "A feature depends on a source table that it does not declare.",
        "Stop reading the source, or declare it once its rows are sure to be known in time.",
        "Data that the pipeline does not take from its sources, and a feature that uses only "
        "which keys a table holds, if other features read that table too.",
    ),
    Rule(
        "clock-bypassed",
        "A feature declares a source, yet does not change when that source's timestamps are "
        "shifted.",
        "Filter the source on its time column, or drop the declaration. Give a cutoff or a row "
        "time to settle whether the future is read.",
        "Whether the feature really reads the future: one that seldom changes looks the same.",
    ),
)
