"""Users' text, XML and YAML files."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from precomp.errors import DataError
from precomp.sources.limits import MAX_BYTES, MAX_NESTING
from precomp.text import size_text
from precomp.textfiles import MAX_SMALL_BYTES, as_utf8

_DECLARATION = re.compile(rb"\s*<\?xml[^>]*?(?:encoding\s*=\s*[\"']([\w-]+)[^>]*)?\?>")


def read_text(path: Path, small: bool = False) -> bytes:
    """The file's text, as UTF-8. A `small` one is a config, a class table or one image's labels."""
    try:
        size = path.stat().st_size
        if small and size > MAX_SMALL_BYTES:
            raise DataError(
                f"{path} has {size_text(size)}, past the limit of 16 MiB for a config, a class "
                "table or one image's labels. Check that it is the right file."
            )
        if size > MAX_BYTES:
            raise DataError(
                f"{path} has {size_text(size)}, past the limit of 8 GiB for an annotation file. "
                "Split it, and give each part its own --src."
            )
        return as_utf8(path.read_bytes())
    except OSError as error:
        raise DataError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    except MemoryError:
        raise DataError(
            f"{path} has {size_text(size)}, and there is not that much memory. Split it, and give "
            "each part its own --src."
        ) from None
    except UnicodeError as error:
        raise DataError(f"{path} is not valid UTF-16: {error}. Save it as UTF-8.") from error
    except ValueError as error:
        raise DataError(
            f"{str(path)!r} is no path: {error}. Mend the file that names it."
        ) from error


def decoded(text: bytes, path: Path | str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", text.decode())
    except UnicodeError as error:
        raise DataError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error


def lines(text: bytes, path: Path) -> list[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its number."""
    stripped = (line.strip() for line in decoded(text, path).split("\n"))
    return [(n, line) for n, line in enumerate(stripped, 1) if line and not line.startswith("#")]


def too_deep(path: Path | str, where: str = "") -> DataError:
    return DataError(
        f"{path} is nested past the limit of {MAX_NESTING} levels{where}. Export it again."
    )


class _Elements(ElementTree.TreeBuilder):
    def __init__(self, path: Path | str) -> None:
        super().__init__()
        self._path, self._depth = path, 0

    def start(self, tag: str, attributes: dict[str, str], /) -> ElementTree.Element:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(self._path)
        return super().start(tag.rpartition("}")[2].lower(), attributes)

    def end(self, tag: str, /) -> ElementTree.Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2].lower())


def parse_xml(text: bytes, path: Path | str) -> ElementTree.Element:
    """With tags in lower case and without namespaces. Entities are never expanded."""
    declared = _DECLARATION.match(text)
    body = text[declared.end() if declared else 0 :].strip()
    try:
        try:  # A file that was saved again often declares an encoding that it no longer has.
            document = body.decode()
        except UnicodeError:
            document = body.decode(declared[1].decode() if declared and declared[1] else "utf-8")
        if "<!ENTITY" in document:
            raise ValueError("it declares entities, which are not expanded")
        parser = ElementTree.XMLParser(target=_Elements(path))
        for at in range(0, len(document), 2**16):  # It goes through all that it is fed.
            parser.feed(document[at : at + 2**16])
        return parser.close()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(
            f"{path} is not valid XML: {error}. Mend it, or export it again."
        ) from error


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value is text, so that a class named `no` or `007` stays as it is written."""
    text = decoded(read_text(path, small=True), path)
    try:
        _check_yaml(text, path)
        values = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise DataError(f"{path} is not valid YAML: {cause}. Mend it.") from error
    if not isinstance(values, dict):
        raise DataError(f"{path} holds no `key: value` lines. Name the dataset's config.")
    return values


def _check_yaml(text: str, path: Path) -> None:
    """The limits hold with each alias written out, since a few can stand for gigabytes."""
    named: dict[str | None, tuple[int, int]] = {}  # Each anchor's size and depth.
    inside: list[tuple[str | None, int]] = []  # Each open list or map's anchor and start.
    size, depths = 0, [0]  # The depth of what each holds so far.
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            inside.append((event.anchor, size))
            depths.append(0)
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, start), depth = inside.pop(), depths.pop() + 1
            named[anchor], depths[-1] = (size - start, depth), max(depths[-1], depth)
        elif isinstance(event, yaml.ScalarEvent):
            named[event.anchor] = len(event.value) + 1, 0
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            more, depth = named.get(event.anchor, (0, 0))
            size, depths[-1] = size + more, max(depths[-1], depth)
        if len(inside) + depths[-1] > MAX_NESTING:
            raise too_deep(path)
        if size > MAX_SMALL_BYTES:
            raise DataError(
                f"{path} has aliases that take it past the limit of 16 MiB for a config. "
                "Remove them."
            )
