"""What each ML library's calls mean: which of them fit, predict, score and choose.

Each library has one module or folder, named after it and loaded when that library is first met.
It never imports the library first. A summary translates a call into events. The
tracer reads a summary after the call. The holdout guard also reads it before, when
`call.finished` is false and `call.result` is `None`, so yield `Fit` and `Choice` without
touching what only a finished call has.

Describe a library of your own in the same way:

    @summary("mylib.train")
    def train(call):
        yield Fit(call.result, on=call.argument("data"))
"""

from __future__ import annotations

from caulk.flow.calls import SUMMARIES, Call
from caulk.flow.events import (
    Choice,
    Copy,
    CrossValidation,
    Event,
    Fit,
    Holds,
    Load,
    Predict,
    Resample,
    Save,
    Score,
    Show,
    Source,
    Statistic,
    Transform,
)

__all__ = [
    "Call",
    "Choice",
    "Copy",
    "CrossValidation",
    "Event",
    "Fit",
    "Holds",
    "Load",
    "Predict",
    "Resample",
    "Save",
    "Score",
    "Show",
    "Source",
    "Statistic",
    "Transform",
    "summary",
]

summary = SUMMARIES.register
