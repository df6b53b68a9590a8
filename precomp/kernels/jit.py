"""This module compiles kernels with numba, and caches them on disk."""

import os
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices changes to a kernel's own file only. So kernels call nothing from other
# files but these, and the name that they are cached under changes with them.
_SHARED = "checksum.py", "jit.py", "lanes.py", "native.py", "simd.py"
_STAMP = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED))

# A loader's thread may be loading a kernel when a DataLoader forks its workers.
os.register_at_fork(
    before=global_compiler_lock._lock.acquire,
    after_in_parent=global_compiler_lock._lock.release,
    after_in_child=global_compiler_lock._lock.release,
)


def kernel(function: Function) -> Function:
    """Compile a function on first use, to run without the GIL and without checks of bounds."""
    return cast(Function, _cached(partial(numba.njit, nogil=True), function))


def c_function(signature: str, function: Callable[..., Any]) -> Any:
    """Compile a C callback now. Its `address` is valid for as long as the result lives."""
    return _cached(partial(numba.cfunc, signature), function)


def _cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    function.__qualname__ += f"_{_STAMP:08x}"
    try:
        return compiler(cache=True, error_model="numpy")(function)
    except RuntimeError:  # Neither the package nor the home folder is writable.
        return compiler(error_model="numpy")(function)
