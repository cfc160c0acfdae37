"""JAX. Flax, Optax and Orbax build on it."""

from caulk.libraries.jax import arrays, transforms, trees

__all__ = ["arrays", "transforms", "trees"]
