"""NumPy's namespace and meanings, with its large operations fused and compiled: `import opweave.numpy as np`."""

import sys as _sys

from opweave.numpy import _methods, _namespace
from opweave.numpy._array import ndarray as ndarray
from opweave.numpy._ufuncs import ufunc as ufunc

_methods.install()
_namespace.mirror(_sys.modules[__name__])
_sys.meta_path.insert(0, _namespace.Submodules)
