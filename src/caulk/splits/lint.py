"""List the steps of a pipeline, and which of them learn from data."""

from __future__ import annotations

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


def lint_pipeline(pipe: Any) -> list[dict[str, Any]]:
    """`[{"path": "prep.num", "stateful": True}, ...]` for each step, without any data.

    A stateful step learns from the rows that it is fitted on, so it must see training rows only.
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


def _is_stateful(step: Any) -> bool:
    if isinstance(step, str) or not any(hasattr(step, it) for it in ("fit", "fit_transform")):
        return False
    kind = type(step)
    if f"{kind.__module__.partition('.')[0]}.{kind.__name__}" in _STATELESS:
        return False
    try:
        if hasattr(step, "__sklearn_tags__"):
            return bool(step.__sklearn_tags__().requires_fit)
        return not step._get_tags()["stateless"]
    except (AttributeError, KeyError, TypeError):
        return True
