"""Tile kernels call across files, and numba's cache notices changes to a kernel's own file only."""

import re
import zlib
from functools import cache
from pathlib import Path

from precomp.kernels import jit

_IMPORT = re.compile(r"^from precomp\.(tiles|kernels)(?:\.| import )(\w+)", re.MULTILINE)


def kernel(function: jit.Function) -> jit.Function:
    """Compile a function, and cache it under a name that changes with the code that it imports."""
    function.__qualname__ += f"_{_stamp(function.__module__.partition('.')[2]):08x}"
    return jit.kernel(function)


@cache
def _stamp(module: str) -> int:
    source = (Path(__file__).parents[1] / f"{module.replace('.', '/')}.py").read_text("utf-8")
    imported = [_stamp(".".join(name)) for name in _IMPORT.findall(source)]
    return zlib.crc32(f"{source}{imported}".encode())
