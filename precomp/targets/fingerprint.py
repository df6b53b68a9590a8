"""A target's fingerprint is a digest of the code and the values that it can reach.

The user's own functions, classes and modules are followed. Installed libraries, precomp among them,
count only by name. Comments, docstrings, line numbers, addresses and the order of sets are left
out, so an unchanged target has the same fingerprint in every process.
"""

import copyreg
import dataclasses
import dis
import hashlib
import importlib
import importlib.util
import json
import sys
import sysconfig
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
from msgspec import UNSET

from precomp.arrays import as_array

_SCALARS = {type(None), bool, int, float, str}
_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
_FIELD_PACKAGE, _FIELD_METACLASS = "precomp_schemas", "StructMeta"
"""Built-in fields are hashed under these frozen names. A change would orphan stopped builds."""


def fingerprint(target: object, field: Mapping[str, Any]) -> str:
    """Return 16 hexadecimal digits. `field` is the target's field as plain data."""
    walk = _Walk(type(target).__module__.partition(".")[0], ChainMap())
    walk.add([json.dumps(field, sort_keys=True), target])
    walk.add_module_attributes()
    return walk.digest.hexdigest()[:16]


class _Walk:
    """A walk feeds objects, and all that they refer to, into one digest."""

    def __init__(self, package: str, seen: ChainMap[int, tuple[int, object]]) -> None:
        self.digest = hashlib.sha256()
        self._package = package
        # Each object is kept beside its number, so that no other one gets its id.
        self._seen, self._count = seen, sum(map(len, seen.maps))
        self._modules: list[ModuleType] = []
        self._names: set[str] = set()

    def add(self, root: object) -> None:
        stack = [root]
        while stack:
            value = stack.pop()
            if _is_plain(value):
                self._update(json.dumps([type(value).__name__, value]).encode())
                self._names.update([value] if isinstance(value, str) else ())
            elif type(value) is bytes:
                self._update(value)
            elif id(value) in self._seen:
                self._update(b"seen %d" % self._seen[id(value)][0])
            else:
                if type(value) not in (tuple, frozenset):  # Python shares equal ones at will.
                    self._count += 1
                    self._seen[id(value)] = self._count, value
                parts = self._parts(value)
                label = _FIELD_METACLASS if _is_field_class(value) else type(value).__name__
                self._update(b"%s of %d" % (label.encode(), len(parts)))
                stack += reversed(parts)

    def add_module_attributes(self) -> None:
        """Add what the user's modules hold under any name that the walk has met."""
        done: set[tuple[int, str]] = set()
        while found := [
            (number, name)
            for number, module in enumerate(self._modules)
            for name in sorted(self._names & vars(module).keys())
            if (number, name) not in done and not name.startswith("__")
        ]:
            done.update(found)
            self.add([(name, vars(self._modules[number])[name]) for number, name in found])

    def _update(self, data: bytes) -> None:
        self.digest.update(b"%d:" % len(data))
        self.digest.update(data)

    def _parts(self, value: Any) -> Sequence[object]:
        if type(value) in (list, tuple):
            return tuple(value)
        if type(value) in (dict, MappingProxyType):
            return [part for item in value.items() for part in item]
        if isinstance(value, set | frozenset):
            return sorted(value, key=self._sort_key)
        if isinstance(value, ModuleType):
            self._modules += [value] if self._is_users(value.__name__) else []
            return [value.__name__.rpartition(".")[2]]
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        return _object_parts(value)

    def _sort_key(self, value: object) -> bytes:
        walk = _Walk(self._package, self._seen.new_child())
        walk.add(value)
        return walk.digest.digest()

    def _class_parts(self, kind: type) -> list[object]:
        if _is_field_class(kind):
            return [_FIELD_PACKAGE, kind.__name__]
        if not self._is_users(kind.__module__):
            return [kind.__module__.partition(".")[0], kind.__name__]
        # Python keeps its own notes under special names, and adds to them as a program runs.
        members = [
            (name, value)
            for name, value in sorted(vars(kind).items())
            if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
        ]
        return [kind.__name__, kind.__bases__, members]

    def _function_parts(self, function: FunctionType) -> list[object]:
        closure = {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # The variable has no value yet.
                closure[name] = cell.cell_contents
        module = function.__globals__.get("__name__", "")
        if not self._is_users(module):  # A library's decorator may hold the user's function.
            held = [each for each in closure.values() if callable(each) or _is_plain(each)]
            return [module.partition(".")[0], function.__name__, held]
        scope = ChainMap(closure, function.__globals__)
        code = list(self._code_parts(function.__code__, scope))
        return [function.__defaults__, function.__kwdefaults__, vars(function), code]

    def _code_parts(self, code: CodeType, scope: Mapping[str, Any]) -> Iterator[object]:
        """Yield the instructions, with the globals, closure variables and modules that they use."""
        steps = [s for s in dis.get_instructions(code) if s.opname not in ("NOP", "EXTENDED_ARG")]
        places = np.array([step.offset for step in steps])
        yield code.co_varnames
        for n, step in enumerate(steps):
            yield step.opname
            if isinstance(step.argval, CodeType):
                yield from self._code_parts(step.argval, scope)
            elif step.opcode in dis.hasjrel:  # Its offset depends on how lines are laid out.
                yield int(places.searchsorted(step.argval))
            else:
                yield step.argval
            if step.opname in _LOADS and step.argval in scope:
                yield _used_part(scope[step.argval], steps[n + 1 : n + 3])
            elif step.opname == "IMPORT_NAME":
                name = "." * steps[n - 2].argval + step.argval
                yield self._imported(name, steps[n - 1].argval or (), scope.get("__package__"))

    def _imported(self, name: str, members: Iterable[str], package: str | None) -> list[ModuleType]:
        """Return the user's modules that an import inside a function would bring in."""
        modules = []
        with suppress(ImportError):
            name = importlib.util.resolve_name(name, package)
            if self._is_users(top := name.partition(".")[0]):
                modules += [
                    importlib.import_module(top),
                    __import__(name, fromlist=[*members, "_"]),
                ]
        return modules

    def _is_users(self, module: str) -> bool:
        """Say whether a module is the target's own package, or is not installed as a library."""
        top = module.partition(".")[0]
        if top in ("precomp", "precomp_schemas", "builtins"):
            return False
        if top in (self._package, "__main__", ""):
            return True
        loaded = sys.modules.get(top)
        spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(top)
        if spec is None:
            return True
        if spec.origin in ("built-in", "frozen"):
            return False
        path = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
        installed = {"site-packages", "dist-packages"} & set(path.parts)
        return not (installed or path.is_relative_to(sysconfig.get_path("stdlib")))


def _is_field_class(value: object) -> bool:
    return isinstance(value, type) and value.__module__.startswith("precomp.fields.")


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return set(map(type, value)) <= _SCALARS - {str}
    return type(value) in _SCALARS


def _used_part(value: Any, following: Sequence[dis.Instruction]) -> object:
    """Narrow `args.sigma` or `config["sigma"]` to that value, since the others may vary freely."""
    first, second = following[0], following[-1]
    if first.opname in _ATTRIBUTES and not isinstance(value, type | ModuleType):
        return getattr(value, "__dict__", {}).get(first.argval, value)
    if type(value) is dict and (first.opname, second.opname) == ("LOAD_CONST", "BINARY_SUBSCR"):
        return value.get(first.argval)
    return value


def _object_parts(value: Any) -> list[object]:
    """Return what pickling would store of an object, without the parts that vary by process."""
    if isinstance(value, np.ndarray | np.generic) or hasattr(type(value), "__torch_function__"):
        if np.ma.isMaskedArray(value):
            return [value.data, value.mask]
        with suppress(TypeError, AttributeError):  # NumPy cannot hold a sparse tensor.
            array = as_array(value)
            data = array.tolist() if array.dtype.hasobject else array.tobytes()
            return [array.dtype.str, array.shape, data]
    if _is_field_class(type(value)) and dataclasses.is_dataclass(value):
        given = (getattr(value, each.name) for each in dataclasses.fields(value) if each.init)
        return [type(value), type(value), tuple(each for each in given if each is not UNSET)]
    attributes = getattr(value, "__dict__", {})
    if "__wrapped__" in attributes:  # Caches and compilers keep state beside the function.
        return [attributes["__wrapped__"]]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # Open files, locks and the like have no state that can be compared.
        return [type(value), attributes]
    if isinstance(reduced, str):
        return [reduced]
    return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in reduced)]
