"""This module compiles kernels with numba, and caches them on disk."""

import importlib
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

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
    function.__qualname__ += f"_{_STAMP:08x}"
    return cast(Function, _cached(numba.njit(function, nogil=True, error_model="numpy"), function))


def c_function(signature: Any, function: Callable[..., Any]) -> Any:
    """Compile a C callback now. Its `address` is valid for as long as the result lives."""
    function.__qualname__ += f"_{_STAMP:08x}"
    types = signature.args, signature.return_type
    callback = _cached(CFunc(function, types, {}, {"error_model": "numpy"}), function)
    callback.compile()
    return callback


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
        compiled._cache = _QuickCache(function)
    return compiled


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache imports all of its compiler before a load, which takes half a second."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Of all that, only these two define symbols that compiled code may link to.
        importlib.import_module("numba.cpython.hashing")
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
