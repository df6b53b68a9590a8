"""This goes once the renderer calls `field.encode`."""

from precomp.arrays import Array
from precomp.fields import Field


def encode_field(field: Field, value: Array) -> tuple[Array | bytes, ...]:
    return field.encode(value)
