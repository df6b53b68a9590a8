"""Write the JSON Schema files beside this module."""

from pathlib import Path

import msgspec

from precomp_schemas.manifest import Manifest
from precomp_schemas.recipe import Recipe


def schema_files() -> dict[Path, bytes]:
    return {
        Path(__file__).with_name(f"{kind.__name__.lower()}.schema.json"): msgspec.json.format(
            msgspec.json.encode(msgspec.json.schema(kind))
        )
        + b"\n"
        for kind in (Recipe, Manifest)
    }


if __name__ == "__main__":
    for path, text in schema_files().items():
        path.write_bytes(text)
