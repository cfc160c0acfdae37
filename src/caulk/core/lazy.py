"""numpy, imported at first use.

A script may set `OMP_NUM_THREADS` and the like before its own `import numpy`, which would have no
effect if we had imported numpy already.
"""

from typing import Any


class _Numpy:
    def __getattr__(self, name: str) -> Any:
        import numpy

        value = getattr(numpy, name)
        setattr(self, name, value)
        return value


np: Any = _Numpy()
