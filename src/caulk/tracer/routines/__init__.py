"""Training steps that only repeat the one before, and so need not be traced.

A step through a small network is quicker than the hooks around it. So one pass of a training
loop is watched (`rehearsal`). If it did nothing but train on a batch, the next passes run with
idle hooks that only note which rows they draw (`stretch`). Any code that the watched pass did not
run, such as an evaluation every hundred steps, ends the stretch and is traced as usual.
"""

from caulk.tracer.routines import hooks
from caulk.tracer.routines.pacing import PACE
from caulk.tracer.routines.rehearsal import Draw

__all__ = ["PACE", "Draw", "hooks"]
