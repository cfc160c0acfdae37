"""`caulk run`: follow the rows through an unchanged script, and judge each score it reports."""

from caulk.tracer.verdicts.report import RunReport, ScoreLine

__all__ = ["RunReport", "ScoreLine"]
