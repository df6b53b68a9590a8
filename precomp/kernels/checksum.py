"""This module computes CRC-32C in kernels, for bytes that come from main memory.

google-crc32c reads three short runs at once, which the hardware does not prefetch well. Where the
CPU has wide carry-less multiplication, one pass folds the bytes into a short block with the same
CRC, and the library finishes that.
"""

import ctypes
import importlib
from typing import Any

import google_crc32c
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from precomp.kernels import native, simd

_BLOCK, _VECTOR = 256, 64
_AHEAD = 3072
_POLYNOMIAL = 0x11EDC6F41
_LONG, _WORD = ir.IntType(64), ir.IntType(32)
_LANES = ir.VectorType(_LONG, _VECTOR // 8)


def _library_function() -> Any:
    """Return google-crc32c's C function, or a slow wrapper if its build does not export one."""
    try:
        return ctypes.CDLL(importlib.import_module("google_crc32c._crc32c").__file__).crc32c_extend
    except (ImportError, OSError, AttributeError):
        kind = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)
        return kind(lambda start, at, size: google_crc32c.extend(start, ctypes.string_at(at, size)))


_LIBRARY = _library_function()
_EXTEND = native.function("precomp_crc32c", 3, ctypes.cast(_LIBRARY, ctypes.c_void_p).value)


def _factor(bits: int) -> int:
    """Return x to the power of `bits`, modulo the polynomial, with its bits in the CRC's order."""
    rest = 1
    for _ in range(bits):
        rest <<= 1
        rest ^= _POLYNOMIAL * (rest >> 32)
    return int(f"{rest:032b}"[::-1], 2) << 1


def _extend(builder: Any, start: Any, address: Any, size: Any) -> Any:
    kind = ir.FunctionType(_LONG, [_LONG] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, _EXTEND.symbol)
    return builder.and_(builder.call(function, [start, address, size]), _LONG(0xFFFFFFFF))


def _fold(builder: Any, address: Any, size: Any) -> Any:
    """Emit the code for the CRC of one or more whole blocks."""
    kind = ir.FunctionType(_LANES, [_LANES, _LANES, ir.IntType(8)])
    multiply = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.pclmulqdq.512")
    factors = _LANES([_factor(8 * _BLOCK + 32), _factor(8 * _BLOCK - 32)] * (_VECTOR // 16))
    block = cgutils.alloca_once(builder, _LANES, _BLOCK // _VECTOR)
    parts = [builder.gep(block, [_WORD(n)], source_etype=_LANES) for n in range(_BLOCK // _VECTOR)]

    def load(at: Any) -> Any:
        return builder.load(builder.inttoptr(at, _LANES.as_pointer()), align=1, typ=_LANES)

    for n, part in enumerate(parts):
        inverted = _LANES([0xFFFFFFFF * (n == 0), *[0] * (_LANES.count - 1)])  # As CRCs begin.
        builder.store(builder.xor(load(builder.add(address, _LONG(n * _VECTOR))), inverted), part)
    with cgutils.for_range_slice(builder, _LONG(_BLOCK), size, _LONG(_BLOCK)) as (offset, _):
        for n, part in enumerate(parts):
            at = builder.add(builder.add(address, offset), _LONG(n * _VECTOR))
            simd.emit_prefetch(builder, builder.add(at, _LONG(_AHEAD)))
            held = builder.load(part, typ=_LANES)
            low, high = (builder.call(multiply, [held, factors, ir.IntType(8)(h)]) for h in (0, 17))
            builder.store(builder.xor(builder.xor(low, high), load(at)), part)
    return _extend(builder, _LONG(0xFFFFFFFF), builder.ptrtoint(block, _LONG), _LONG(_BLOCK))


def cpu_features(context: Any) -> set[str]:
    """Return the features of the CPU that numba compiles for, such as "+avx2"."""
    return set(context.codegen().magic_tuple()[2].split(","))


def _checksum(typing: Any, address: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, size = arguments
        start, done = (cgutils.alloca_once_value(builder, _LONG(0)) for _ in range(2))
        if {"+avx512f", "+vpclmulqdq"} <= cpu_features(context):
            with builder.if_then(builder.icmp_signed(">", size, _LONG(4 * _BLOCK))):
                whole = builder.and_(size, _LONG(-_BLOCK))
                builder.store(_fold(builder, address, whole), start)
                builder.store(whole, done)
        crc, taken = builder.load(start), builder.load(done)
        return _extend(builder, crc, builder.add(address, taken), builder.sub(size, taken))

    return types.int64(types.int64, types.int64), emit


checksum = intrinsic(_checksum)
"""`checksum(address, size)` returns the CRC-32C of those bytes."""
