"""This module matches a dataset's classes to the labels of a model."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from precomp.errors import UsageError, check_choice, suggest

Classes = Literal["name", "source_id", "order"] | Mapping[str, str | int] | None
"""This says how classes are matched. A dict gives the model's label for classes named otherwise."""

_UNNAMED = re.compile(r"LABEL_\d+")
"""transformers gives these names to the labels of a new head."""


def model_labels(own: Sequence[Mapping[str, Any]], names: Sequence[str], by: Classes) -> list[int]:
    """Return the model's label for each of `info["classes"]`, given its labels' `names`."""
    if by is None:
        by = _for_unnamed(own, len(names)) if all(map(_UNNAMED.fullmatch, names)) else "name"
    labels: list[Any]
    if isinstance(by, Mapping):
        for name in by:
            check_choice("class in classes=", name, [each["name"] for each in own])
        wanted = [by.get(each["name"], each["name"]) for each in own]
        labels = _by_name(wanted, names)
    else:
        check_choice("value of classes=", by, ("name", "source_id", "order"))
        if by == "name":
            labels = _by_name([each["name"] for each in own], names)
        else:
            labels = list(range(len(own))) if by == "order" else [c["source_id"] for c in own]

    taken: dict[int, str] = {}
    for each, label in zip(own, labels, strict=True):
        if not _is_label(label, len(names)):
            raise UsageError(
                f"The class {each['name']!r} would get the label {label!r}, and the model's run "
                f"from 0 to {len(names) - 1}. Change classes=, or the model's number of labels."
            )
        if label in taken:
            raise UsageError(
                f"The classes {taken[label]!r} and {each['name']!r} would both get the model's "
                f"label {label}. Give one another label with classes=, or build with classes.merge."
            )
        taken[label] = each["name"]
    return labels


def _is_label(value: object, count: int) -> bool:
    return isinstance(value, int) and 0 <= value < count


def _for_unnamed(own: Sequence[Mapping[str, Any]], count: int) -> Classes:
    """Return the only way in which the classes fit `count` labels that have no names."""
    ids = [each["source_id"] for each in own]
    ids_fit = all(_is_label(n, count) for n in ids)
    if len(own) == count and (not ids_fit or ids == list(range(count))):
        return "order"
    if len(own) < count and ids_fit:
        return "source_id"
    raise UsageError(
        f"The model's {count} labels have no names, so it is unclear which of them the dataset's "
        f'{len(own)} classes are. Give the model an id2label with the names in info["classes"], '
        'or pass classes="order" or classes="source_id".'
    )


def _by_name(wanted: Sequence[str | int], names: Sequence[str]) -> list[int]:
    """Match exact names first, then names in any case, then ImageNet's lists of synonyms."""
    spellings: list[dict[str, list[int]]] = [{}, {}, {}]
    for label, name in enumerate(names):
        spellings[0].setdefault(name, []).append(label)
        spellings[1].setdefault(_plain(name), []).append(label)
        for synonym in set(map(_plain, name.split(","))):
            spellings[2].setdefault(synonym, []).append(label)

    labels, missing = [], []
    for one in wanted:
        if not isinstance(one, str):
            labels.append(one)
            continue
        keys = one, _plain(one), _plain(one)
        found = next((s[key] for s, key in zip(spellings, keys, strict=True) if key in s), [])
        if len(found) > 1:
            raise UsageError(
                f"The class {one!r} may be any of the model's labels {found}. Choose one, as in "
                f"classes={{{one!r}: {found[0]}}}."
            )
        labels += found
        missing += [] if found else [one]
    if missing:
        more = f" or {len(missing) - 1} more of the dataset's classes" if missing[1:] else ""
        hint = textwrap.shorten(suggest(missing[0], names), 160, placeholder=" ...")
        raise UsageError(
            f"The model has no label named {missing[0]!r}{more}. {hint} Name "
            f'its label with classes={{{missing[0]!r}: ...}}, or pass classes="source_id" if the '
            'model uses the source\'s ids, or give it a new head with the names in info["classes"].'
        )
    return labels


def _plain(name: str) -> str:
    return " ".join(re.sub(r"[_-]", " ", name).casefold().split())
