"""List the steps of a pipeline, and which of them learn from data."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from typing import Any

from caulk.core.errors import InputError

# Their tags say so only in some releases of scikit-learn, or not at all.
_STATELESS = frozenset(
    [
        "sklearn.FeatureHasher",
        "sklearn.HashingVectorizer",
        "sklearn.PolynomialFeatures",
        "imblearn.FunctionSampler",
    ]
)
_FITS = ("fit", "fit_transform", "partial_fit")
_ABOUT_COLUMNS = ("shape", "ndim", "columns", "dtypes", "n_features_in_", "feature_names_in_")


def lint_pipeline(pipe: Any) -> list[dict[str, Any]]:
    """`[{"path": "prep.num", "stateful": True}, ...]` for each step, without any data.

    A stateful step learns from the rows that it is fitted on, so it must see training rows only.
    Where a step's own code does not show whether it does, `stateful` is `None`.
    This is an inventory: it cannot tell what the pipeline is later given.
    """
    if isinstance(pipe, type) or not (hasattr(pipe, "fit") or _children(pipe)):
        raise InputError(f"{pipe!r:.60} is not a pipeline or an estimator")
    return list(_walk(pipe, ""))


def _walk(step: Any, path: str) -> Iterator[dict[str, Any]]:
    children = _children(step)
    if not children:
        yield {"path": path or type(step).__name__, "stateful": _is_stateful(step)}
        children = [(name, inner) for name, inner in _wrapped(step) if _holds_steps(inner)]
    for name, child in children:
        yield from _walk(child, f"{path}.{name}" if path else str(name))


def _children(step: Any) -> list[tuple[str, Any]]:
    for attribute in ("steps", "transformer_list", "transformers"):
        if children := _named(getattr(step, attribute, None)):
            remainder = getattr(step, "remainder", "drop")
            return children if isinstance(remainder, str) else [*children, ("remainder", remainder)]
    return []


def _named(entries: Any) -> list[tuple[str, Any]]:
    is_list = isinstance(entries, list | tuple)
    if is_list and all(isinstance(entry, list | tuple) and len(entry) > 1 for entry in entries):
        return [(entry[0], entry[1]) for entry in entries]
    return []


def _wrapped(step: Any) -> list[tuple[str, Any]]:
    """What a search, a calibrator or an ensemble was built around."""
    own = getattr(step, "__dict__", {})
    names = ("estimator", "regressor", "transformer", "final_estimator")
    return [*_named(own.get("estimators")), *((name, own[name]) for name in names if name in own)]


def _holds_steps(step: Any) -> bool:
    return bool(_children(step)) or any(_holds_steps(inner) for _, inner in _wrapped(step))


def _is_stateful(step: Any) -> bool | None:
    if isinstance(step, str) or not any(hasattr(step, name) for name in _FITS):
        return False
    kind = type(step)
    if f"{_library(kind)}.{kind.__name__}" in _STATELESS or _is_tagged_stateless(step):
        return False
    # Every subclass of BaseEstimator inherits the tag "needs a fit", which so proves nothing.
    fits = [inspect.unwrap(getattr(kind, name)) for name in _FITS if hasattr(kind, name)]
    fits = [
        it for it in fits if getattr(it, "__qualname__", "") != "TransformerMixin.fit_transform"
    ]
    found = {_library(fit) in ("sklearn", "imblearn") or _keeps_rows(fit) for fit in fits}
    if True in found or (None in found and hasattr(step, "predict")):
        return True
    return False if found == {False} else None


def _library(named: Any) -> str:
    return str(getattr(named, "__module__", "")).partition(".")[0]


def _is_tagged_stateless(step: Any) -> bool:
    try:
        if hasattr(step, "__sklearn_tags__"):
            return not step.__sklearn_tags__().requires_fit
        return bool(step._get_tags()["stateless"])
    except (AttributeError, KeyError, TypeError):
        return False


def _keeps_rows(fit: Any) -> bool | None:
    """Whether the code of `fit` reads the rows and stores something; `None` if it only reads."""
    if not inspect.isfunction(fit):
        return None
    data = set(list(inspect.signature(fit).parameters)[1:])
    steps = list(dis.get_instructions(fit))
    reads = stores = False
    for at, step in enumerate(steps[:-1]):
        names = set(step.argval if isinstance(step.argval, tuple) else [step.argval])
        if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE")) and names & data:
            reads |= steps[at + 1].argval not in _ABOUT_COLUMNS
        elif step.opname in ("STORE_ATTR", "STORE_SUBSCR"):
            is_constant = step.opname == "STORE_ATTR" and steps[at - 2].opname == "LOAD_CONST"
            stores |= not is_constant and step.argval not in _ABOUT_COLUMNS
        elif step.opcode in dis.hasname:
            stores |= step.argval == "setattr" or (step.argval in _FITS and fit.__name__ == "fit")
    return (stores or None) if reads else False
