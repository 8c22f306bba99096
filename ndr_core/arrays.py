"""Names for array types, and the one way in which kernels are compiled."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Bits = NDArray[np.uint64]
Matrix = NDArray[np.float64]

# In a kernel, unsigned numbers must be made signed before they meet others, or the result is a float.
signed = cast("Callable[[Any], int]", np.int64)

_Function = TypeVar("_Function", bound=Callable[..., Any])


@cache
def _build(folder: Path) -> str:
    """Numba keeps a compiled kernel until its own file changes, although the kernel holds constants and code from other
    files. So each is kept under a name that changes with any file of its folder, or of this one.
    """
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    sources = [(path.stat().st_mtime_ns, path.stat().st_size) for path in paths]
    return f"{zlib.crc32(repr((numba.__version__, sys.version, sources)).encode()):08x}"


BUILD = _build(Path(__file__).parent)


def kernel(function: _Function, **options: bool) -> _Function:
    """Compiles a function at its first call, and keeps the result on disk."""
    function.__qualname__ += f"_{_build(Path(function.__code__.co_filename).parent)}"
    settings: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    return cast("_Function", numba.njit(cache=True, nogil=True, **settings)(function))


def leaf(function: _Function, **options: bool) -> _Function:
    """A kernel that makes no array. It counts no references, which can take most of a small kernel's time."""
    return kernel(function, _nrt=False, **options)


def inlined(function: _Function) -> _Function:
    """A leaf that only kernels call, and that is compiled into each of them. It may take and return lanes."""
    return leaf(function, forceinline=True, no_cpython_wrapper=True)
