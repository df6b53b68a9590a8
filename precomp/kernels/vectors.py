"""LLVM does not derive these operations on vectors of 32 bytes from portable code.

Each is one AVX2 instruction where the CPU has it, and else portable code with the same result.
Like those instructions, they treat each 16 bytes separately. Those that colour needs also take
`widest()` bytes.
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numpy.typing import DTypeLike

from precomp.kernels.lanes import Lanes

VECTOR, WIDE = 32, 64
"""These are the bytes of an AVX2 vector, and of an AVX-512 one."""


def _has(feature: str) -> bool:
    return feature in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def _has_avx2() -> bool:
    return _has("+avx2")


def widest() -> int:
    """Return the bytes of the best vector. CPUs from before VBMI slow down under AVX-512."""
    return WIDE if _has("+avx512vbmi") else VECTOR


def _size(values: Lanes) -> int:
    return len(values) * values.dtype.itemsize


def _x86(name: str, values: Lanes) -> str:
    return f"llvm.x86.avx512.{name}.512" if _size(values) == WIDE else f"llvm.x86.avx2.{name}"


def _call(name: str, dtype: DTypeLike, a: Lanes, b: Lanes) -> Lanes:
    kind = ir.FunctionType(a.view(dtype).value.type, [a.value.type, b.value.type])
    function = cgutils.get_or_insert_function(a.builder.module, kind, name)
    return Lanes(a.builder, a.builder.call(function, [a.value, b.value]), np.dtype(dtype))


def repeat(value: Lanes, dtype: DTypeLike, size: int = VECTOR) -> Lanes:
    """Return a whole vector of one integer."""
    return value.astype(dtype).take([0] * (size // np.dtype(dtype).itemsize))


def shuffle(values: Lanes, order: Lanes) -> Lanes:
    """Return the bytes at `order`, which counts from 0 to 15 within each half."""
    if _has_avx2():
        return _call("llvm.x86.avx2.pshuf.b", np.uint8, values, order)
    builder, result = values.builder, values.value
    for lane in range(VECTOR):
        byte = builder.extract_element(values.value, (order.take([lane]) + (lane & 16)).value)
        result = builder.insert_element(result, byte, ir.IntType(32)(lane))
    return Lanes(builder, result, values.dtype)


def dot_pairs(values: Lanes, weights: Lanes) -> Lanes:
    """Multiply unsigned by signed bytes, and add neighbours. The sums must fit int16."""
    if _has_avx2():
        return _call("llvm.x86.avx2.pmadd.ub.sw", np.int16, values, weights.view(np.int8))
    a, b = values.view(np.uint16), weights.view(np.int16)
    return (a & 255).view(np.int16) * (b << 8 >> 8) + (a >> 8).view(np.int16) * (b >> 8)


def multiply_rounded(a: Lanes, b: Lanes) -> Lanes:
    """Return `a * b / 32768` of int16, rounded."""
    if _has_avx2():
        return _call(_x86("pmul.hr.sw", a), np.int16, a, b)
    return (a.astype(np.int32) * b.astype(np.int32) + 16384 >> 15).astype(np.int16)


def interleave(a: Lanes, b: Lanes) -> list[Lanes]:
    """Return two vectors of pairs of bytes, in the order that `narrow` undoes."""
    size = _size(a)
    places = [[n + at for at in range(half, size, 16) for n in range(8)] for half in (0, 8)]
    return [a.take((n + other for n in each for other in (0, size)), b) for each in places]


def widen(values: Lanes) -> list[Lanes]:
    """Return bytes as two vectors of int16, in the order that `narrow` undoes."""
    return [pairs.view(np.int16) for pairs in interleave(values, values ^ values)]


def narrow(low: Lanes, high: Lanes) -> Lanes:
    """Clip int16 to bytes. Each 16 of the result have eight of `low`, then eight of `high`."""
    if _has_avx2():
        return _call(_x86("packuswb", low), np.uint8, low, high)
    a, b = (each.clip(0, 255).astype(np.uint8) for each in (low, high))
    return a.take((n + start for start in (0, 16, 8, 24) for n in range(8)), b)


def add_clipped(a: Lanes, b: Lanes) -> Lanes:
    return _call(f"llvm.uadd.sat.v{_size(a)}i8", np.uint8, a, b)


def subtract_clipped(a: Lanes, b: Lanes) -> Lanes:
    return _call(f"llvm.usub.sat.v{_size(a)}i8", np.uint8, a, b)


def sum_terms(count: Lanes, term: Callable[[Lanes], list[Lanes]]) -> list[Lanes]:
    """Add up the lists `term(0)` to `term(count - 1)`, in a loop. There is at least one."""
    builder, first = count.builder, term(count * 0)
    slots = [cgutils.alloca_once_value(builder, each.value) for each in first]

    def totals() -> list[Lanes]:
        return [Lanes(builder, builder.load(slot), first[0].dtype) for slot in slots]

    for n in (count * 0 + 1).until(count, 1):
        for slot, total, value in zip(slots, totals(), term(n), strict=True):
            builder.store((total + value).value, slot)
    return totals()
