"""Write the JSON Schema files beside this module."""

from pathlib import Path
from typing import Any

import msgspec

from precomp.fields import KINDS
from precomp_schemas.manifest import Manifest
from precomp_schemas.recipe import Recipe

_OWN_FIELD = {
    "description": "This is a user's own kind of field, whose name has a dot.",
    "type": "object",
    "properties": {"kind": {"type": "string", "pattern": r"\."}, "name": {"type": "string"}},
    "required": ["kind", "name"],
}


def _manifest_schema() -> dict[str, Any]:
    kinds = {name: each for name, each in KINDS.items() if "." not in name}
    references, definitions = msgspec.json.schema_components(kinds.values())
    for name, each in kinds.items():
        definitions[each.__name__]["properties"]["kind"] = {"enum": [name]}
    any_field = {"anyOf": [*references, _OWN_FIELD]}
    schema = msgspec.json.schema(Manifest, schema_hook=lambda _: any_field)
    schema["$defs"] |= definitions
    return schema


def schema_files() -> dict[Path, bytes]:
    schemas = {"recipe": msgspec.json.schema(Recipe), "manifest": _manifest_schema()}
    return {
        Path(__file__).with_name(f"{name}.schema.json"): msgspec.json.format(
            msgspec.json.encode(schema)
        )
        + b"\n"
        for name, schema in schemas.items()
    }


if __name__ == "__main__":
    for path, text in schema_files().items():
        path.write_bytes(text)
