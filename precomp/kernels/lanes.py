"""This module lets kernels use vector code, written with NumPy's operators and names.

A function under `@vector_code` runs once, while a kernel is compiled, and each operation on its
`Lanes` emits one portable LLVM instruction. So its loops are unrolled, and its lists are registers.
No operation is fused or reordered, and so every kind of CPU gives the same bits.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

Operand: TypeAlias = "Lanes | int | float"

_WORD = ir.IntType(32)


def _type(dtype: np.dtype[Any], count: int) -> Any:
    floats = {4: ir.FloatType(), 8: ir.DoubleType()}
    one = floats[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return ir.VectorType(one, count) if count > 1 else one


def _operator(
    for_floats: str, for_signed: str, for_unsigned: str = ""
) -> Callable[["Lanes", Operand], "Lanes"]:
    def apply(self: "Lanes", other: Operand) -> "Lanes":
        a, b = self._paired(other)
        name = {"f": for_floats, "i": for_signed, "u": for_unsigned or for_signed}[a.dtype.kind]
        return a._like(getattr(a.builder, name)(a.value, b.value))

    return apply


@dataclass(frozen=True, eq=False)
class Lanes:
    """Lanes are one value or a vector. Operands have the same type, or are Python numbers."""

    builder: Any
    value: Any
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return int(getattr(self.value.type, "count", 1))

    def _like(self, value: Any, dtype: DTypeLike | None = None) -> "Lanes":
        return Lanes(self.builder, value, np.dtype(dtype or self.dtype))

    def constant(self, values: Iterable[float], dtype: DTypeLike | None = None) -> "Lanes":
        array = np.array(list(values), dtype or self.dtype)
        kind = _type(array.dtype, len(array))
        return self._like(kind(array.tolist() if len(array) > 1 else array.item()), array.dtype)

    def _paired(self, other: Operand) -> tuple["Lanes", "Lanes"]:
        right = other if isinstance(other, Lanes) else self.constant([other] * len(self))
        count = max(len(self), len(right))
        a, b = (each.take([0] * count) if len(each) < count else each for each in (self, right))
        assert a.dtype == b.dtype, (a.dtype, b.dtype)
        return a, b

    def _call(self, name: str) -> "Lanes":
        kind = ir.FunctionType(self.value.type, [self.value.type])
        suffix = f"{f'v{len(self)}' * (len(self) > 1)}f{8 * self.dtype.itemsize}"
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"{name}.{suffix}")
        return self._like(self.builder.call(function, [self.value]))

    def _opaque(self) -> "Lanes":
        """Return the same words, in a form whose origin the optimiser cannot see."""
        if len(self) > 1:
            return self.view(np.float32)._call("llvm.arithmetic.fence").view(self.dtype)
        # Not as a float, since Intel's CPUs cannot stream a single one.
        kind = ir.FunctionType(_WORD, [_WORD])
        return self._like(self.builder.asm(kind, "", "=r,0", [self.value], False))

    __add__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __mul__ = _operator("fmul", "mul")
    __and__ = _operator("", "and_")
    __or__ = _operator("", "or_")
    __xor__ = _operator("", "xor")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "ashr", "lshr")

    def __abs__(self) -> "Lanes":
        return self._call("llvm.fabs")

    def reciprocal(self) -> "Lanes":
        return self._like(self.builder.fdiv(self.constant([1] * len(self)).value, self.value))

    def rint(self) -> "Lanes":
        return self._call("llvm.rint")

    def ceil(self) -> "Lanes":
        return self._call("llvm.ceil")

    def choose(self, relation: str, other: Operand, then: Operand, otherwise: Operand) -> "Lanes":
        """Return `then` where `self <relation> other` holds, with a relation such as ">="."""
        a, b = self._paired(other)
        compare = {"f": "fcmp_ordered", "i": "icmp_signed", "u": "icmp_unsigned"}[a.dtype.kind]
        holds = getattr(a.builder, compare)(relation, a.value, b.value)
        yes, no = a._paired(then)[1], a._paired(otherwise)[1]
        return a._like(a.builder.select(holds, yes.value, no.value))

    def maximum(self, other: Operand) -> "Lanes":
        return self.choose(">", other, self, other)

    def minimum(self, other: Operand) -> "Lanes":
        return self.choose("<", other, self, other)

    def clip(self, low: Operand, high: Operand) -> "Lanes":
        """Clip each lane, and turn NaN into `low`."""
        return self.maximum(low).minimum(high)

    def astype(self, dtype: DTypeLike) -> "Lanes":
        """Convert as C does. Floats go to and from signed integers, and must fit them."""
        old, new = self.dtype, np.dtype(dtype)
        wider = new.itemsize > old.itemsize
        if old.kind == "f":
            name = ("fpext" if wider else "fptrunc") if new.kind == "f" else "fptosi"
        elif new.kind == "f":
            name = "sitofp"
        else:
            name = ("sext" if old.kind == "i" else "zext") if wider else "trunc"
        return self._like(getattr(self.builder, name)(self.value, _type(new, len(self))), new)

    def view(self, dtype: DTypeLike) -> "Lanes":
        new = np.dtype(dtype)
        kind = _type(new, len(self) * self.dtype.itemsize // new.itemsize)
        return self._like(self.builder.bitcast(self.value, kind), new)

    def take(self, places: Iterable[int], more: "Lanes | None" = None) -> "Lanes":
        """Return the lanes at `places`, which count on into `more`."""
        order, vector = list(places), self.value
        if len(self) == 1:
            empty = ir.VectorType(vector.type, 1)(None)
            vector = self.builder.insert_element(empty, vector, _WORD(0))
        if len(order) == 1:
            return self._like(self.builder.extract_element(vector, _WORD(order[0])))
        mask = ir.VectorType(_WORD, len(order))(order)
        return self._like(self.builder.shuffle_vector(vector, more.value if more else vector, mask))

    def reversed(self) -> "Lanes":
        return self.take(range(len(self) - 1, -1, -1))

    def until(self, stop: "Lanes", step: int) -> Iterator["Lanes"]:
        """Emit a loop from this value to `stop`. It is not unrolled: its body is emitted once."""
        loop = cgutils.for_range_slice(self.builder, self.value, stop.value, self.value.type(step))
        with loop as (value, _):
            yield self._like(value)

    def branches(self) -> Iterator[bool]:
        """Yield True to emit the code for a nonzero value, and then False for zero."""
        with self.builder.if_else(cgutils.is_not_null(self.builder, self.value)) as both:
            for holds, branch in zip((True, False), both, strict=True):
                with branch:
                    yield holds

    def load(self, dtype: DTypeLike, count: int) -> "Lanes":
        """Load `count` values from this address, which need not be aligned."""
        kind = _type(np.dtype(dtype), count)
        at = self.builder.inttoptr(self.value, kind.as_pointer())
        return self._like(self.builder.load(at, align=1, typ=kind), dtype)

    def gather(self, dtype: DTypeLike, offsets: Sequence["Lanes"]) -> "Lanes":
        """Load a value from each of `offsets`, in bytes past this address.

        It uses plain loads, which took 0.7 of the time of the CPU's own gather.
        """
        vector = _type(np.dtype(dtype), len(offsets))(None)
        for lane, offset in enumerate(offsets):
            value = (self + offset.astype(self.dtype)).load(dtype, 1).value
            vector = self.builder.insert_element(vector, value, _WORD(lane))
        return self._like(vector, dtype)

    def store(self, values: "Lanes") -> None:
        at = self.builder.inttoptr(self.value, values.value.type.as_pointer())
        self.builder.store(values.value, at, align=1)

    def stream(self, values: "Lanes") -> None:
        """Store past the caches, at a multiple of the values' size. See `simd.fence`."""
        # LLVM would join a narrowing and this into one ordinary store. In a line that is otherwise
        # streamed, that takes eight times as long.
        words = values.view(np.uint32)._opaque()
        at = self.builder.inttoptr(self.value, words.value.type.as_pointer())
        store = self.builder.store(words.value, at, align=4 * len(words))
        store.set_metadata("nontemporal", self.builder.module.add_metadata([_WORD(1)]))


def vector_code(function: Callable[..., None]) -> Any:
    """Kernels call the result with numbers, and `function` gets each as `Lanes` of one value."""

    def typed(typing: Any, *kinds: Any) -> Any:
        kinds = tuple(types.unliteral(kind) for kind in kinds)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            values = cgutils.unpack_tuple(builder, arguments[0])
            dtypes = [np.dtype(kind.name) for kind in kinds]
            function(*(Lanes(builder, *each) for each in zip(values, dtypes, strict=True)))

        return types.void(types.StarArgTuple.from_types(kinds)), emit

    return intrinsic(typed)
