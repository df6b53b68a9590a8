"""Each kind of field is one file here, and one line in `KINDS`. `field.py` has the protocol."""

import re
from collections.abc import Mapping
from functools import cache
from inspect import signature
from typing import Any, TypeVar, cast, get_type_hints

import msgspec

from precomp.errors import DataError, UsageError
from precomp.fields.boxes import BoxesField
from precomp.fields.class_id import ClassField
from precomp.fields.field import Field, Window
from precomp.fields.grid import GridField
from precomp.fields.label_maps import LabelsField, LabelsFlip
from precomp.fields.maps import MapsField, MapsFlip
from precomp.fields.masks import MasksField
from precomp.fields.members import Member, array_member, bytes_member, rows_member
from precomp.fields.pixels import PixelsField
from precomp.fields.points import PointsField
from precomp.fields.pose.heatmaps import PersonHeatmapsField
from precomp.fields.pose.simcc import SimccField
from precomp.fields.pose.weights import WeightsField

__all__ = [
    "BoxesField",
    "ClassField",
    "Field",
    "LabelsField",
    "LabelsFlip",
    "MapsField",
    "MapsFlip",
    "MasksField",
    "Member",
    "PixelsField",
    "PointsField",
    "Window",
    "array_member",
    "bytes_member",
    "register",
    "rows_member",
]

KINDS: dict[str, type[Field]] = {
    each.kind: each
    for each in (
        PixelsField,
        MapsField,
        PointsField,
        LabelsField,
        BoxesField,
        WeightsField,
        PersonHeatmapsField,
        SimccField,
        GridField,
        MasksField,
        ClassField,
    )
}

Kind = TypeVar("Kind", bound=type[Field])


class UnknownKind(DataError):
    """A dataset has a kind of field that is not in `KINDS`."""


def register(kind: Kind) -> Kind:
    """Let this process read datasets that have a user's kind of field. This is a decorator."""
    if not (isinstance(kind, type) and issubclass(kind, Field)):
        raise UsageError(f"register takes a subclass of precomp.fields.Field, not {kind!r}.")
    if "__dataclass_fields__" not in vars(kind):
        raise UsageError(f"Put @dataclass(frozen=True) on {kind.__name__}, below @register.")
    # The dot keeps users' kinds apart from those that later releases add.
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", name := str(vars(kind).get("kind"))):
        raise UsageError(f'{kind.__name__} needs a kind with a dot, as in kind = "mylab.angles".')
    KINDS[name] = kind
    return kind


def read_field(entry: Any) -> Field:
    """Return the field of a manifest's entry, or raise ValueError. This never imports anything."""
    if not (isinstance(entry, dict) and isinstance(kind := entry.get("kind"), str)):
        raise ValueError("a field has no kind")
    if kind not in KINDS:
        advice = (
            "It is not built in. Before you open the dataset, import the module that defines it "
            "under @precomp.fields.register."
            if "." in kind
            else "A later release wrote it. Upgrade precomp."
        )
        raise UnknownKind(f"The field {entry.get('name')} has the unknown kind {kind!r}. {advice}")
    settings = msgspec.convert(entry, _settings_type(cast(type, KINDS[kind])))
    return KINDS[kind](**msgspec.structs.asdict(settings))


@cache
def _settings_type(kind: type[Field]) -> type[msgspec.Struct]:
    """Return a struct like `kind`. Converting to `kind` itself would make it unpicklable."""
    types, names = get_type_hints(kind, include_extras=True), signature(kind.__init__).parameters
    settings = [
        (name, types[name], msgspec.NODEFAULT if each.default is each.empty else each.default)
        for name, each in list(names.items())[1:]
    ]
    return msgspec.defstruct(kind.__name__, settings, kw_only=True)


def declared_field(field: Field) -> Field:
    """Return a user's field as a manifest would give it back, or raise ValueError."""
    if not isinstance(field, Field):
        raise ValueError(f"{field!r} is not a field, such as a MapsField")
    if type(field) not in KINDS.values():
        register(type(field))
    if type(field).crop is Field.crop and type(field).filler is Field.filler:
        raise ValueError(f"it needs the method {type(field).__name__}.crop")
    try:
        return read_field(msgspec.to_builtins(field, enc_hook=lambda value: value.tolist()))
    except AttributeError as error:
        raise ValueError(f"its settings must be plain values ({error})") from error


def info_fields(info: Mapping[str, Any]) -> dict[str, Field]:
    """Return the fields that `loader.info` describes, by name."""
    return {key: read_field(each["entry"]) for key, each in info["fields"].items() if each["kind"]}
