"""scikit-learn: what an estimator is made of, and what it learns."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from caulk.flow.calls import is_instance
from caulk.flow.events import Learner

_STATELESS = [
    f"sklearn.{name}"
    for name in """AdditiveChi2Sampler BaseRandomProjection Binarizer FeatureHasher FrozenEstimator
    FunctionTransformer HashingVectorizer Normalizer PolynomialCountSketch PolynomialFeatures
    RBFSampler SkewedChi2Sampler""".split()  # noqa: SIM905
]
_VOCABULARY = [
    f"sklearn.{name}"
    for name in """DictVectorizer LabelBinarizer LabelEncoder MissingIndicator MultiLabelBinarizer
    OneHotEncoder OrdinalEncoder""".split()  # noqa: SIM905
] + [
    f"category_encoders.{name}"
    for name in ("BaseNEncoder", "HashingEncoder", "OneHotEncoder", "OrdinalEncoder")
]
_CALIBRATORS = (
    "sklearn.CalibratedClassifierCV",
    "sklearn.TunedThresholdClassifierCV",
    "sklearn.FixedThresholdClassifier",
)
_COMPOSITES = ("sklearn.Pipeline", "sklearn.FeatureUnion", "sklearn.ColumnTransformer")
_COLUMNWISE = (
    "sklearn.OneToOneFeatureMixin",
    "sklearn._BaseImputer",
    "sklearn.KBinsDiscretizer",
)


def members(estimator: Any) -> list[Any]:
    """The steps of a pipeline, union or column transformer; nothing for any other object."""
    if not is_instance(estimator, *_COMPOSITES):
        return []
    state = vars(estimator)
    listed = state.get("steps") or state.get("transformer_list") or state.get("transformers") or ()
    return [step[1] for step in listed if step[1] is not None and not isinstance(step[1], str)]


def leaves(estimator: Any) -> Iterator[Any]:
    if is_instance(estimator, *_COMPOSITES):
        for member in members(estimator):
            yield from leaves(member)
    else:
        yield estimator


def prefitted(estimator: Any) -> list[Any]:
    """The models inside `estimator` that a fit leaves as they are."""
    found = []
    for leaf in leaves(estimator):
        state = getattr(leaf, "__dict__", {})
        inner = state.get("estimator", state.get("base_estimator"))
        cv = state.get("cv")
        if is_instance(leaf, "sklearn.FrozenEstimator") or state.get("prefit") is True:
            found.append(inner)
        elif isinstance(cv, str) and cv == "prefit":
            found += [inner] if inner is not None else [e for _, e in state.get("estimators", ())]
        elif inner is not None:
            found += prefitted(inner)
        elif isinstance(state.get("estimators"), list):
            found += [model for step in state["estimators"] for model in prefitted(step[1])]
    return found


def parts(estimator: Any) -> list[Any]:
    """The very models that it applies: the user's own steps, or else the clones that it fitted."""
    if is_instance(estimator, "sklearn.Pipeline", "sklearn.FeatureUnion"):
        return [inner for step in members(estimator) for inner in (step, *parts(step))]
    state = getattr(estimator, "__dict__", {})
    clones = [state.get(name) for name in ("best_estimator_", "regressor_", "estimator_")]
    clones += [step[1] for step in state.get("transformers_", ())]
    clones += list(state.get("named_estimators_", {}).values())
    found = [each for each in clones if is_instance(each, "sklearn.BaseEstimator")]
    # A forest's `estimator_` is only the pattern for its trees.
    found = [each for each in found if any(name.endswith("_") for name in vars(each))]
    return [*prefitted(estimator), *(inner for each in found for inner in (each, *parts(each)))]


def learner(estimator: Any) -> Learner:
    """What fitting `estimator` makes of it."""
    if is_instance(estimator, *_COMPOSITES):
        kinds = [learner(leaf) for leaf in leaves(estimator)]
        if kinds and kinds[-1] in ("predictor", "calibrator"):
            return kinds[-1]
        learning = {"predictor", "transformer"} & set(kinds)
        return "transformer" if learning else "vocabulary" if "vocabulary" in kinds else "stateless"
    state = getattr(estimator, "__dict__", {})
    if is_instance(estimator, *_STATELESS):
        return "stateless"
    if is_instance(estimator, *_VOCABULARY):
        counts = state.get("min_frequency") or state.get("max_categories")
        return "transformer" if counts else "vocabulary"
    if is_instance(estimator, "sklearn.SimpleImputer") and state.get("strategy") == "constant":
        return "stateless"
    if is_instance(estimator, "sklearn.CountVectorizer") and state.get("vocabulary") is not None:
        return "transformer" if state.get("use_idf") else "stateless"
    if is_instance(estimator, *_CALIBRATORS) and prefitted(estimator):
        return "calibrator"
    if is_instance(estimator, "sklearn.SelectorMixin"):
        return "stateless" if state.get("prefit") is True else "transformer"
    if any(hasattr(type(estimator), name) for name in ("predict", "fit_predict")):
        return "predictor"
    cls: type = type(estimator)
    return "stateless" if _keeps_nothing(cls) else "transformer"


@functools.lru_cache(maxsize=256)
def _keeps_nothing(cls: type) -> bool:
    """A hand-written transformer whose `fit` is just `return self`."""
    fit = getattr(cls, "fit", None)
    # Under a holdout guard the function's own code is the guard's.
    code = getattr(getattr(fit, "__wrapped__", fit), "__code__", None)
    if code is None or cls.__module__.startswith("sklearn."):
        return False
    import dis

    stores = any(
        step.opname in ("STORE_ATTR", "STORE_SUBSCR") for step in dis.get_instructions(code)
    )
    # The tracer's hooks are attributes of one global, and follow it in the bytecode.
    steps = [step for step in dis.get_instructions(code) if step.opcode in dis.hasname]
    hooks = {
        after.argval for step, after in itertools.pairwise(steps) if step.argval == "__caulk__"
    }
    return not stores and {step.argval for step in steps} <= hooks | {"__caulk__", "print"}


def reads_labels(estimator: Any) -> bool:
    """Scalers, imputers and the like accept labels only to ignore them."""
    blind = ("sklearn._BaseImputer", "sklearn._BasePCA", "sklearn.CountVectorizer")
    return any(
        not is_instance(leaf, *blind, "sklearn.VarianceThreshold")
        and not type(leaf).__name__.endswith("Scaler")
        for leaf in leaves(estimator)
        if learner(leaf) not in ("stateless", "vocabulary")
    )


def encodes_with_labels(estimator: Any) -> bool:
    """Given labels, its `transform` leaves each row's own out, or uses those of earlier rows."""
    return is_instance(
        estimator, "category_encoders.CatBoostEncoder", "category_encoders.LeaveOneOutEncoder"
    )


def calibrates(estimator: Any) -> bool:
    """Whether it exists to rescale or cut a model's scores, even if it fits that model too."""
    return is_instance(estimator, *_CALIBRATORS, "sklearn.IsotonicRegression")


def learning_step(estimator: Any) -> Any:
    """The step to name in a finding: the predictor, or else the first one that learns."""
    steps = list(leaves(estimator)) or [estimator]
    if learner(estimator) == "predictor":
        return steps[-1]
    return next((s for s in steps if learner(s) in ("transformer", "predictor")), estimator)


def learns_only_words(estimator: Any) -> bool:
    """A word counter that keeps every word, so that no count shapes its vocabulary."""
    state = getattr(estimator, "__dict__", {})
    return (
        is_instance(estimator, "sklearn.CountVectorizer")
        and not state.get("use_idf")
        and (state.get("max_features"), state.get("min_df"), state.get("max_df")) == (None, 1, 1.0)
    )


def is_columnwise(estimator: Any) -> bool:
    if is_instance(estimator, "sklearn.Pipeline"):
        return all(map(is_columnwise, members(estimator)))
    return is_instance(estimator, *_COLUMNWISE, "sklearn.SelectorMixin")


def columns_read(estimator: Any) -> Sequence[Any] | None:
    """The input columns that `estimator` uses, or `None` for all of them."""
    state = getattr(estimator, "__dict__", {})
    if is_instance(estimator, "sklearn.BaseSearchCV"):
        return columns_read(state.get("best_estimator_", state.get("estimator")))
    if is_instance(estimator, "sklearn.Pipeline"):
        return next(map(columns_read, members(estimator)), None)
    if not is_instance(estimator, "sklearn.ColumnTransformer"):
        return None
    steps = state.get("transformers_")
    if steps is None and state["remainder"] != "drop":
        return None
    positions = state.get("_transformer_to_input_indices", {})
    read: list[Any] = []
    for name, step, columns in steps or state["transformers"]:
        if isinstance(step, str) and step == "drop":
            continue
        columns = positions.get(name, columns)
        if callable(columns) or isinstance(columns, slice):
            return None
        read += [columns] if isinstance(columns, str | int) else list(columns)
    return read
