"""Each built-in target is the `TARGET` of the file that has the name of its recipe table.

Reading a dataset uses these classes too, so they import kernels only inside their methods.
"""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from precomp.targets.target import BuiltInTarget
from precomp_schemas.recipe import Recipe

_FILES = {module.name for module in iter_modules(__path__)}
TABLES = tuple(key for key in Recipe.__struct_fields__ if key in _FILES)
"""Targets are stored in the order in which `Recipe` declares their tables."""


def target_type(table: str) -> type[BuiltInTarget]:
    found: type[BuiltInTarget] = import_module(f"{__name__}.{table}").TARGET
    return found


def target_types(recipe: Recipe) -> Iterator[type[BuiltInTarget]]:
    return (target_type(table) for table in TABLES if getattr(recipe, table))
