"""Memory operations for kernels, as portable LLVM vector code. All take plain addresses.

A batch's samples lie in many mapped files. Addresses let one kernel call serve them all. The
vector code is explicit because rows are short: LLVM's own vectoriser leaves up to a third of a
368-pixel row to a scalar loop.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE = 64
"""The bytes of a cache line."""

WIDE = 64
"""Pixels that the wide operations write at once. The narrow ones write four."""

_BYTE, _PAIR, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def _load(builder: Any, address: Any, element: Any, count: int) -> Any:
    vector = ir.VectorType(element, count)
    return builder.load(builder.inttoptr(address, vector.as_pointer()), align=1, typ=vector)


def _store(builder: Any, address: Any, pixels: Any, mirrored: bool) -> None:
    if mirrored:
        count = pixels.type.count
        backwards = ir.Constant(ir.VectorType(_WORD, count), list(range(count - 1, -1, -1)))
        pixels = builder.shuffle_vector(pixels, pixels, backwards)
    builder.store(pixels, builder.inttoptr(address, pixels.type.as_pointer()), align=1)


def _pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


pointer = intrinsic(_pointer)
"""`pointer(address)`, for `numba.carray`."""


def _address(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), emit


address = intrinsic(_address)
"""`address(array)`. Numba frees an array after its last mention, so take this where it is used."""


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


def _stream(typing: Any, to: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, source, size = arguments
        whole = size.type
        head = builder.and_(builder.neg(to), whole(LINE - 1))
        head = builder.select(builder.icmp_signed("<", head, size), head, size)
        tail = builder.add(head, builder.and_(builder.sub(size, head), whole(-LINE)))
        bypass = builder.module.add_metadata([_WORD(1)])
        line = ir.VectorType(_WORD, LINE // 4)
        for start, end, unit, step in (
            (whole(0), head, _WORD, 4),
            (head, tail, line, LINE),
            (tail, size, _WORD, 4),
        ):
            with cgutils.for_range_slice(builder, start, end, whole(step)) as (at, _):
                ends = [
                    builder.inttoptr(builder.add(a, at), unit.as_pointer()) for a in (to, source)
                ]
                value = builder.load(ends[1], align=1, typ=unit)
                builder.store(value, ends[0], align=step).set_metadata("nontemporal", bypass)

    return types.void(types.int64, types.int64, types.int64), emit


stream = intrinsic(_stream)
"""`stream(to, source, size)` copies past the caches. `to` and `size` are multiples of 4.

An ordinary store first reads the line that it overwrites, which doubles the traffic to a batch.
Call `fence()` before another thread reads the result.
"""


def _fence(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


fence = intrinsic(_fence)


def _copier(pixels: int, mirrored: bool) -> Any:
    def copy(typing: Any, to: Any, source: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            _store(builder, arguments[0], _load(builder, arguments[1], _BYTE, pixels), mirrored)

        return types.void(types.int64, types.int64), emit

    return intrinsic(copy)


def _unpacker(pixels: int, mirrored: bool) -> Any:
    blocks = pixels // 4
    words = ir.VectorType(_WORD, blocks)

    def every(value: int) -> Any:
        return ir.Constant(words, [value] * blocks)

    def unpack(typing: Any, to: Any, base: Any, step: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            bases = builder.zext(_load(builder, arguments[1], _BYTE, blocks), words)
            steps = builder.sext(_load(builder, arguments[2], _BYTE, blocks), words)
            indices = builder.zext(_load(builder, arguments[3], _PAIR, blocks), words)
            for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F)):  # One nibble to each byte.
                spread = builder.or_(indices, builder.shl(indices, every(shift)))
                indices = builder.and_(spread, every(mask))
            # Every pixel is within 0..255, so no byte carries into the next.
            row = builder.add(builder.mul(bases, every(0x01010101)), builder.mul(indices, steps))
            row = builder.bitcast(row, ir.VectorType(_BYTE, pixels))
            _store(builder, arguments[0], row, mirrored)

        return types.void(types.int64, types.int64, types.int64, types.int64), emit

    return intrinsic(unpack)


copy_wide, copy_wide_mirrored = _copier(WIDE, False), _copier(WIDE, True)
copy_narrow, copy_narrow_mirrored = _copier(4, False), _copier(4, True)
unpack_wide, unpack_wide_mirrored = _unpacker(WIDE, False), _unpacker(WIDE, True)
unpack_narrow, unpack_narrow_mirrored = _unpacker(4, False), _unpacker(4, True)
