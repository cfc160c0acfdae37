"""The package that defines JAX's array and its compiled function."""

from caulk.libraries import jax

__all__ = ["jax"]
