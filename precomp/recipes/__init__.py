"""Built-in recipes and users' own are loaded here, with their changes applied."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from precomp.errors import UsageError, suggest
from precomp.recipes.checks import checked_recipe
from precomp.recipes.storing import choose_storing
from precomp.targets.target_set import fitted_keys
from precomp.text.decoding import MAX_SMALL_BYTES, as_utf8
from precomp_schemas.recipe import Recipe

Changes = Mapping[str, Any] | Iterable[str]

_FOLDER = Path(__file__).parent


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def built_in_text(name: str) -> str:
    if name not in built_in_names():
        raise UsageError(
            f"There is no recipe {name!r}. {suggest(name, built_in_names())} "
            "The name of a recipe file ends in .toml."
        )
    return (_FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def load_recipe(
    recipe: str | os.PathLike[str],
    changes: Changes = (),
    settings: Changes = (),
    needs_views: str = "",
) -> Recipe:
    """Load a built-in recipe or a TOML file, after `changes`: `KEY=VALUE` strings or a mapping.

    `settings` are those that a dataset gives for itself. They change only built-in recipes.
    `needs_views` names an option of the build that only stored views can serve.
    """
    name = os.fspath(recipe)
    if name.lower().endswith(".toml"):
        values, settings = _read_file(Path(name)), ()
    else:
        values = tomllib.loads(built_in_text(name))
    pairs = [*_pairs(settings), *_pairs(changes)]
    try:
        choose_storing(values, dict(pairs), needs_views)
        _apply(pairs, values)
        return checked_recipe(values)
    except UsageError as error:
        raise UsageError(f"Recipe {name}: {error}") from None


def _apply(changes: Iterable[tuple[str, Any]], values: dict[str, Any]) -> None:
    for key, value in changes:
        *sections, last = key.split(".", 2)  # A class's name may have dots.
        table = values
        for section in sections:
            if not isinstance(table.get(section), dict):
                table[section] = {}
            table = table[section]
        if not (value is True and isinstance(table.get(last), dict)):
            table[last] = value


def asks_to_fit(changes: Changes) -> bool:
    """Say whether `changes` have a key fitted to the training split, as no built-in recipe does."""
    return "auto" in map(dict(_pairs(changes)).get, fitted_keys())


def _read_file(path: Path) -> dict[str, Any]:
    way_out = "`precomp recipes NAME` prints a file to start from."
    try:
        if path.stat().st_size > MAX_SMALL_BYTES:
            raise ValueError("it is past the limit of 16 MiB")
        text = as_utf8(path.read_bytes()).decode()
        return {"name": path.stem, **tomllib.loads(re.sub(r"\r\n?", "\n", text))}
    except OSError as error:
        raise UsageError(f"Cannot read the recipe {path}: {error.strerror}. {way_out}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The recipe {path} is not valid TOML: {error}. {way_out}") from error


def _pairs(changes: Changes) -> Iterable[tuple[str, Any]]:
    if isinstance(changes, Mapping):
        for key, value in changes.items():
            plain = value.tolist() if hasattr(value, "tolist") else value
            yield key, _parse(key, plain) if isinstance(plain, str) else plain
        return
    for change in [changes] if isinstance(changes, str) else changes:
        key, equals, text = change.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, as in heatmaps.sigma=6, not {change!r}.")
        yield key.strip(), _parse(key.strip(), text.strip())


def _parse(key: str, text: str) -> Any:
    """Parse a TOML value, even without the quotes that a shell removes, or a list's brackets."""
    if key.startswith("classes."):
        return _parse_names(text, several=not key.startswith("classes.rename"))
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    attempts = [text]
    if text.startswith("["):
        attempts.append(re.sub(r"[^\W\d][^,\[\]]*", lambda word: f"'{word[0].strip()}'", text))
    elif "," in text:
        attempts.append(f"[{text}]")
    for attempt in attempts:
        try:
            return tomllib.loads(f"value = {attempt}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            continue
    return text


def _parse_names(text: str, several: bool) -> Any:
    """Names stay text, even `1.50` or `true`. One with a comma needs TOML's quotes."""
    if text.startswith(("[", "{", '"', "'")):
        for attempt in (text, f"[{text}]"):
            with suppress(tomllib.TOMLDecodeError, RecursionError):
                return tomllib.loads(f"value = {attempt}")["value"]
    return text.removeprefix("[").removesuffix("]").split(",") if several else text
