"""scikit-learn: data sets, and the functions that preprocess without an estimator."""

from __future__ import annotations

from collections.abc import Iterator

from caulk.flow.events import StandIn
from caulk.libraries import Call, Event, Source, Statistic, Transform, summary

# These change the form in which a data set comes, not its rows.
_FORM = ("return_X_y", "as_frame", "scaled", "data_home", "parser", "remove", "cache")


@summary("sklearn.datasets.load_*", "sklearn.datasets.fetch_*", "sklearn.datasets.make_*")
def load(call: Call) -> Iterator[Event]:
    result = call.result
    if isinstance(result, dict):
        tables = [result.get(name) for name in ("data", "target", "frame", "images")]
    else:
        tables = list(result) if isinstance(result, tuple) else [result]
    options = sorted((k, repr(v)) for k, v in call.kwargs.items() if k not in _FORM)
    random = call.name.startswith("make_") and type(call.kwargs.get("random_state")) is not int
    key = None if random else (call.name, repr(call.args), tuple(options))
    yield Source([table for table in tables if table is not None], call.name, key)


@summary(
    *(
        f"sklearn.preprocessing.{name}"
        for name in ("scale", "*_scale", "power_transform", "quantile_transform", "normalize")
    )
)
def scale(call: Call) -> Iterator[Event]:
    data, learned = call.argument(0), None
    if call.argument("axis", 1 if call.name == "normalize" else 0) == 0:
        # The figures that the function computes and does not return.
        learned = StandIn()
        yield Statistic(learned, [data], f"{call.name}()")
    yield Transform(learned, data, call.result, columnwise=True)


@summary(
    "sklearn.binarize",
    "sklearn.label_binarize",
    "sklearn.add_dummy_feature",
    "sklearn.check_array",
    "sklearn.column_or_1d",
)
def recode(call: Call) -> Iterator[Event]:
    yield Transform(None, call.argument(0), call.result, columnwise=True)


@summary(
    *(
        f"sklearn.{name}"
        for name in ("chi2", "f_classif", "f_regression", "r_regression", "mutual_info_*")
    ),
    "sklearn.compute_class_weight",
)
def feature_scores(call: Call) -> Iterator[Event]:
    data = [*call.args, *(call.kwargs.get(name) for name in ("X", "y"))]
    yield Statistic(call.result, data, f"{call.name}()")
