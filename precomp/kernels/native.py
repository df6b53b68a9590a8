"""C functions and variables, for kernels. They are linked by name, so kernels can be cached."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def function(name: str, arguments: int, address: int | None = None) -> Any:
    """One that takes whole numbers or addresses. Without an `address`, it is the C library's."""
    if address is not None:
        binding.add_symbol(name, address)
    return types.ExternalFunction(name, types.int64(*[types.int64] * arguments))


def variable(name: str, address: int) -> Any:
    """In a kernel, calling the result gives `address`, which differs from process to process."""
    binding.add_symbol(name, address)

    def find(typing: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            symbol = builder.module.globals.get(name) or cgutils.add_global_variable(
                builder.module, ir.IntType(8), name
            )
            return builder.ptrtoint(symbol, ir.IntType(64))

        return types.int64(), emit

    return intrinsic(find)
