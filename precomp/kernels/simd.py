"""This module gives kernels memory and bit operations on plain addresses.

A batch's samples lie in many mapped files. Addresses let one kernel call serve them all.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from precomp.kernels.lanes import Lanes, vector_code

LINE = 64
"""A cache line has this many bytes."""

_WORD = ir.IntType(32)


def _pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


pointer = intrinsic(_pointer)
"""`pointer(address)` returns a pointer for `numba.carray`."""


def _address(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), emit


address = intrinsic(_address)
"""`address(array)` returns where its data starts.

Numba frees an array after its last mention, so take the address where it is used.
"""


def emit_prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _WORD, _WORD, _WORD])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    line = builder.inttoptr(address, cgutils.voidptr_t)
    builder.call(function, [line, _WORD(0), _WORD(3), _WORD(1)])


def _prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, arguments[0])

    return types.void(types.int64), emit


prefetch = intrinsic(_prefetch)
"""`prefetch(address)` starts to load a cache line. Any address is safe."""


def _stream(to: Lanes, source: Lanes, size: Lanes) -> None:
    start = size * 0
    head = ((start - to) & LINE - 1).minimum(size)
    tail = head + ((size - head) & -LINE)
    for first, end, step in ((start, head, 4), (head, tail, LINE), (tail, size, 4)):
        for at in first.until(end, step):
            (to + at).stream((source + at).load(np.uint32, step // 4))


stream = vector_code(_stream)
"""`stream(to, source, size)` copies past the caches. `to` and `size` are multiples of 4.

An ordinary store first reads the line that it overwrites, which doubles the traffic to a batch.
Call `fence()` before another thread reads the result.
"""


COMPARED = 32


def _unequal(typing: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = Lanes(builder, arguments[0], np.dtype(np.int64)).load(np.float32, COMPARED)
        other = Lanes(builder, arguments[1], np.dtype(np.float32)).take([0] * COMPARED)
        flags = builder.fcmp_unordered("!=", found.value, other.value)
        return builder.zext(builder.bitcast(flags, ir.IntType(COMPARED)), ir.IntType(64))

    return types.int64(types.int64, types.float32), emit


unequal = intrinsic(_unequal)
"""`unequal(address, value)` has bit `n` set if the `n`th of `COMPARED` floats is not `value`."""


def _lowest_bit(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), emit


lowest_bit = intrinsic(_lowest_bit)
"""`lowest_bit(bits)` is the number of the lowest one that is set."""


def _fence(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


fence = intrinsic(_fence)
"""`fence()` makes this thread's streamed stores visible to other threads."""
