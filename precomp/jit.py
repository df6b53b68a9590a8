"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices changes to a kernel's own file only. So kernels call nothing from other
# files but simd.py, and the name that they are cached under changes with that file and this one.
_STAMP = zlib.crc32(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py"))
)


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL and without any check of bounds."""
    function.__qualname__ += f"_{_STAMP:08x}"
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package nor the home folder is writable.
        return cast(Function, numba.njit(**options)(function))
