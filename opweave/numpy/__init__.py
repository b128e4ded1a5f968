"""NumPy's namespace and meanings, with its large operations fused and compiled: `import opweave.numpy as np`."""

import sys as _sys
from types import ModuleType as _ModuleType

from opweave.numpy import _indexing, _methods, _namespace  # noqa: F401
from opweave.numpy._array import ndarray as ndarray
from opweave.numpy._functions import array as array
from opweave.numpy._functions import asarray as asarray
from opweave.numpy._ufuncs import ufunc as ufunc

_methods.install()
# Pickles name it by this path.
array.__module__ = __name__
_namespace.mirror(_sys.modules[__name__])
fft, linalg, random, testing = (
    _namespace.mirror(_ModuleType(f"{__name__}.{name}")) for name in ("fft", "linalg", "random", "testing")
)
