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
"""Pixels of a row that are unpacked at once. The narrow operations take four."""

RUN = 16
"""Pixels that are copied at once. The CPU joins such stores into whole lines."""

_BYTE, _PAIR, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def _load(builder: Any, address: Any, element: Any, count: int) -> Any:
    vector = ir.VectorType(element, count)
    return builder.load(builder.inttoptr(address, vector.as_pointer()), align=1, typ=vector)


def _turn(builder: Any, vector: Any, mirrored: bool) -> Any:
    count = vector.type.count
    backwards = ir.Constant(ir.VectorType(_WORD, count), list(range(count - 1, -1, -1)))
    return builder.shuffle_vector(vector, vector, backwards) if mirrored else vector


def _store(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.inttoptr(address, vector.type.as_pointer()), align=1)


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


def _sender(pixels: int, mirrored: bool, element: Any) -> Any:
    """`send(to, source, shift)` writes past the caches, to a multiple of `pixels`.

    The source has a byte a pixel, or a word of which the byte at `shift` bits is taken.
    """

    def send(typing: Any, to: Any, source: Any, shift: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            row = _load(builder, arguments[1], element, pixels)
            if element is _WORD:
                one = builder.insert_element(row.type(None), arguments[2], _WORD(0))
                shifts = builder.shuffle_vector(one, one, row.type(None))
                row = builder.trunc(builder.lshr(row, shifts), ir.VectorType(_BYTE, pixels))
            unit = ir.VectorType(_WORD, pixels // 4) if pixels > 4 else _WORD
            row = builder.bitcast(_turn(builder, row, mirrored), unit)
            store = builder.store(row, builder.inttoptr(arguments[0], unit.as_pointer()), pixels)
            store.set_metadata("nontemporal", builder.module.add_metadata([_WORD(1)]))

        return types.void(types.int64, types.int64, types.int32), emit

    return intrinsic(send)


def _unpacker(pixels: int, mirrored: bool) -> Any:
    """`unpack(band, width, base, step, blocks, index, pitch)` writes four rows of each colour.

    `band` has twelve rows, `width` apart. The colours of `base` and `step` are `blocks` apart, and
    the rows of `index` are `pitch` apart. Indices are spread once for all colours, and each block's
    line once for all rows.
    """
    count = pixels // 4
    words, row_bytes = ir.VectorType(_WORD, count), ir.VectorType(_BYTE, pixels)

    def every(value: int) -> Any:
        return ir.Constant(words, [value] * count)

    def unpack(
        typing: Any,
        band: Any,
        width: Any,
        base: Any,
        step: Any,
        blocks: Any,
        index: Any,
        pitch: Any,
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            band, width, base, step, blocks, index, pitch = arguments

            def past(address: Any, distance: Any, times: int) -> Any:
                return builder.add(address, builder.mul(distance, distance.type(times)))

            rows = []
            for row in range(4):
                indices = builder.zext(_load(builder, past(index, pitch, row), _PAIR, count), words)
                for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F)):  # One nibble to each byte.
                    spread = builder.or_(indices, builder.shl(indices, every(shift)))
                    indices = builder.and_(spread, every(mask))
                indices = _turn(builder, builder.bitcast(indices, row_bytes), mirrored)
                rows.append(builder.bitcast(indices, words))
            for colour in range(3):
                bases, steps = (
                    _turn(builder, _load(builder, past(at, blocks, colour), _BYTE, count), mirrored)
                    for at in (base, step)
                )
                bases = builder.mul(builder.zext(bases, words), every(0x01010101))
                steps = builder.sext(steps, words)
                for row, indices in enumerate(rows):
                    # Every pixel is within 0..255, so no byte carries into the next.
                    values = builder.add(bases, builder.mul(indices, steps))
                    _store(builder, past(band, width, 4 * colour + row), values)

        return types.void(*[types.int64] * 7), emit

    return intrinsic(unpack)


send_run, send_run_mirrored = _sender(RUN, False, _BYTE), _sender(RUN, True, _BYTE)
send_four, send_four_mirrored = _sender(4, False, _BYTE), _sender(4, True, _BYTE)
pick_run, pick_run_mirrored = _sender(RUN, False, _WORD), _sender(RUN, True, _WORD)
pick_four, pick_four_mirrored = _sender(4, False, _WORD), _sender(4, True, _WORD)
unpack_wide, unpack_wide_mirrored = _unpacker(WIDE, False), _unpacker(WIDE, True)
unpack_narrow, unpack_narrow_mirrored = _unpacker(4, False), _unpacker(4, True)
