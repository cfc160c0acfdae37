"""statsmodels: what can be said of a call before it runs, which is when the holdout guard asks.

The tracer has handlers for the same calls, which also follow formulas and forecasts.
"""

from __future__ import annotations

from collections.abc import Iterator

from caulk.flow.calls import is_instance
from caulk.libraries import Call, Event, Fit, Predict, Transform, summary


@summary("statsmodels.Model.fit*")
def fit(call: Call) -> Iterator[Event]:
    data = getattr(call.receiver, "data", None)
    features, labels = getattr(data, "orig_exog", None), getattr(data, "orig_endog", None)
    table = getattr(data, "frame", None)
    if is_instance(table, "pandas.DataFrame") and table is not None and table.index.is_unique:
        # A formula's terms are made anew, from the rows of the table that it kept.
        features, labels = table.loc[call.receiver.data.row_labels], None
    # The user holds a wrapper, but its methods are bound to the object inside it.
    results = getattr(call.result, "_results", call.result)
    on = labels if features is None else features
    yield Fit(results, on, labels, what=type(call.receiver).__name__)


@summary("statsmodels.Results.predict")
def predict(call: Call) -> Iterator[Event]:
    yield Predict(call.receiver, call.argument("exog"), call.result)


@summary("statsmodels.add_constant")
def add_constant(call: Call) -> Iterator[Event]:
    yield Transform(None, call.argument(0), call.result)
