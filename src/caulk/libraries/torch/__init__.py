"""PyTorch."""

from caulk.libraries.torch import (
    batches,
    distributed,
    distributions,
    loading,
    modules,
    tensors,
    training,
    weights,
)

__all__ = [
    "batches",
    "distributed",
    "distributions",
    "loading",
    "modules",
    "tensors",
    "training",
    "weights",
]
