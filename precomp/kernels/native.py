"""Kernels reach C functions and variables by name here, so that they can be cached."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def function(name: str, arguments: int, address: int | None = None) -> Any:
    """Declare a C function of integers or addresses. Without an `address`, it is libc's."""
    if address is not None:
        binding.add_symbol(name, address)
    return types.ExternalFunction(name, types.int64(*[types.int64] * arguments))


def variable(name: str, address: int) -> Any:
    """Return a function that gives kernels `address`, which differs from process to process."""
    binding.add_symbol(name, address)

    def find(typing: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            symbol = builder.module.globals.get(name) or cgutils.add_global_variable(
                builder.module, ir.IntType(8), name
            )
            return builder.ptrtoint(symbol, ir.IntType(64))

        return types.int64(), emit

    return intrinsic(find)
