"""The categories that the files of several splits list get one numbering."""

import math
import re
from collections import Counter

from precomp.errors import DataError
from precomp.sources.files.jsonfile import given_id, number
from precomp.sources.objects.by_image import category_key
from precomp.sources.objects.document import CategoryEntry, Document
from precomp.text.formatting import tidy_name
from precomp_schemas.manifest import Category, Colour


def listed_categories(document: Document) -> dict[str | None, CategoryEntry]:
    """Return the categories by key. A file that lists none has those that its annotations use."""
    entries = document.categories
    if not entries:
        used = {category_key(a.category_id): a.category_id for a in document.annotations}
        entries = [CategoryEntry(id=value) for value in used.values()]
    keys = [category_key(entry.id) for entry in entries]
    if len(set(keys)) < len(keys):
        raise DataError(
            f"{document.path} has two categories with the id {Counter(keys).most_common(1)[0][0]}. "
            "Give each its own."
        )
    return dict(zip(keys, entries, strict=True))


def as_category(entry: CategoryEntry) -> Category:
    source_id = 1 if entry.id is None else given_id(entry.id)
    name = "" if entry.name is None else tidy_name(entry.name)
    return Category(name or f"class_{source_id}", source_id)


def category_colour(entry: CategoryEntry) -> Colour | None:
    """Return the colour that a labelling tool gave a category, as "#rrggbb" or three levels."""
    value = entry.color
    if isinstance(value, str) and re.fullmatch("#[0-9a-fA-F]{6}", value):
        value = list(bytes.fromhex(value[1:]))
    try:
        red, green, blue = bytes(value if isinstance(value, list) else ())
    except (TypeError, ValueError):
        return None
    return red, green, blue


class SharedClasses:
    """Classes are numbered by sorted id, and matched by name. The first split's ids stand."""

    def __init__(self, splits: dict[str, tuple[Document, dict[str | None, Category]]]) -> None:
        known: dict[str, Category] = {}  # By id.
        matches: dict[str, dict[str | None, Category]] = {}
        for split, (document, categories) in splits.items():
            earlier = {category.name: category for category in known.values()}
            matches[split] = {}
            for key, category in categories.items():
                holder = known.get(str(category.source_id))
                if holder and holder.name == category.name:
                    category = holder
                elif category.name in earlier:
                    category = earlier[category.name]
                elif holder:
                    raise DataError(
                        f"{document.path} calls category {key} {category.name!r}, and another "
                        f"split calls it {holder.name!r}. Make them agree, or name each file with "
                        "its own --src."
                    )
                matches[split][key] = known[str(category.source_id)] = category
        self.classes = tuple(sorted(known.values(), key=_order))
        places = {category: n for n, category in enumerate(self.classes)}
        self.numbers = {
            split: {key: places[category] for key, category in match.items()}
            for split, match in matches.items()
        }
        """This maps each split's category keys to classes. None stands for a lone category."""
        for numbers in self.numbers.values():
            if len(numbers) == 1:
                numbers[None] = next(iter(numbers.values()))
        self.path = next(iter(splits.values()))[0].path
        used = {
            self.numbers[split].get(category_key(value))
            for split, (document, _) in splits.items()
            for value in {annotation.category_id for annotation in document.annotations}
        }
        self.unused = {category for n, category in enumerate(self.classes) if n not in used}


def _order(category: Category) -> tuple[float, str]:
    value = number(category.source_id)
    return math.inf if math.isnan(value) else value, str(category.source_id)
