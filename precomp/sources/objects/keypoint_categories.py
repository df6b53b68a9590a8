"""Find the categories of a COCO file that have keypoints, and their one skeleton."""

from collections import Counter
from dataclasses import dataclass

import msgspec

from precomp.errors import DataError, UsageError, suggest
from precomp.sources.context import ReadContext
from precomp.sources.files.jsonfile import number
from precomp.sources.limits import MAX_JOINTS
from precomp.sources.objects.by_image import category_key
from precomp.sources.objects.categories import as_category, listed_categories
from precomp.sources.objects.document import CategoryEntry, Document, has_numbers
from precomp.text.formatting import shell_word, some_names, tidy_name
from precomp_schemas.manifest import Category, Skeleton


@dataclass(frozen=True)
class Categories:
    skeleton: Skeleton
    posed: dict[str | None, Category]
    """These categories are read, and are given by their keys."""
    others: set[str | None]
    warnings: list[str]


def read_categories(document: Document, context: ReadContext) -> Categories:
    only = context.recipe.category
    used = {category_key(annotation.category_id) for annotation in document.annotations}
    entries = listed_categories(document)
    joints = {key: _joints(entry, document) for key, entry in entries.items()}
    posed = {key: as_category(entry) for key, entry in entries.items() if joints[key]}
    context.classes.pass_over(as_category(entry).name for entry in entries.values())
    if only:
        names = [category.name for category in posed.values()]
        if only not in names:
            raise UsageError(
                f"{document.path} has no category {only!r} with keypoints. {suggest(only, names)}"
            )
        posed = {key: category for key, category in posed.items() if category.name == only}
    if not posed:
        raise DataError(
            f"{document.path} has no category whose keypoints are rows of x, y, v. "
            'List the joints\' names under "keypoints" in its category.'
        )
    if not only:
        plain = [
            as_category(entries[key]).name for key in entries if key in used and not joints[key]
        ]
        if plain := [name for name in plain if not context.classes.drops(name)]:
            context.unused.append(
                f"the objects of categories without keypoints: {some_names(plain)}"
            )
    names = [category.name for category in posed.values()]
    posed = {key: each for key, each in posed.items() if not context.classes.drops(each.name)}
    if not posed:
        keep = context.recipe.classes.keep
        setting, way_out = ("keep", suggest(keep[0], names)) if keep else ("drop", "Drop fewer.")
        raise UsageError(
            f"{document.path} has no category with keypoints that classes.{setting} leaves. "
            f"{way_out}"
        )

    first, *rest = [key for key in posed if key in used] or posed
    name = posed[first].name
    if len(joints[first]) > MAX_JOINTS:
        raise DataError(
            f"{document.path} gives {name!r} {len(joints[first]):,} joints, past the limit of "
            f"{MAX_JOINTS:,}. Keep only those to train on."
        )
    for key in rest:
        if joints[key] != joints[first]:
            raise DataError(
                f"{document.path} has categories with different joints, {name!r} and "
                f"{posed[key].name!r}: {_joint_difference(joints[first], joints[key])}. Pick one, "
                f"as in --set {shell_word(f'category={name}')}."
            )
    posed = {key: category for key, category in posed.items() if joints[key] == joints[first]}
    limbs, warnings = _limbs(entries[first], joints[first], document)
    if any(_limbs(entries[key], joints[first], document)[0] != limbs for key in rest):
        warnings.append(
            f"The categories of {document.path.name} differ in their limbs, and those of "
            f"{name!r} are used. To give others, add --set limbs=..."
        )
    skeleton = Skeleton(joints[first], limbs, document.flip_pairs)
    return Categories(skeleton, posed, entries.keys() - posed, warnings)


def _joint_difference(one: tuple[str, ...], other: tuple[str, ...]) -> str:
    for n, (a, b) in enumerate(zip(one, other, strict=False)):
        if a != b:
            return f"joint {n} is {a!r} in one and {b!r} in the other"
    return f"one has {len(one)} and the other {len(other)}"


def _joints(entry: CategoryEntry, document: Document) -> tuple[str, ...]:
    """Return the joints' names. Without any, it numbers as many as most annotations have."""
    if entry.keypoints:
        return tuple(map(tidy_name, entry.keypoints))
    key = category_key(entry.id)
    counts: Counter[int] = Counter()
    for annotation in document.annotations:
        if category_key(annotation.category_id) in (key, None) and has_numbers(
            annotation.keypoints
        ):
            try:
                values = msgspec.json.decode(annotation.keypoints, type=list)
            except (ValueError, RecursionError):
                continue
            nested = isinstance(values[0], list)
            # Some tools give every object a row of zeros.
            if (nested or len(values) % 3 == 0) and any(values):
                counts[len(values) if nested else len(values) // 3] += 1
            if counts.total() == 1000:
                break
    return tuple(f"joint_{n}" for n in range(counts.most_common(1)[0][0])) if counts else ()


def _limbs(
    entry: CategoryEntry, joints: tuple[str, ...], document: Document
) -> tuple[tuple[tuple[int, int], ...], list[str]]:
    def unused(why: str) -> tuple[tuple[tuple[int, int], ...], list[str]]:
        return (), [
            f"The skeleton in {document.path.name} is not used: {why}. "
            "To give the limbs, add --set limbs=..."
        ]

    try:
        pairs = msgspec.convert(entry.skeleton or [], list[tuple[str | float, str | float]])
    except msgspec.ValidationError:
        return unused("it is not a list of pairs")
    ends = [end for pair in pairs for end in pair]
    numbers = [number(end) for end in ends]
    if all(value.is_integer() and value >= 0 for value in numbers):
        start = 0 if 0 in numbers else 1  # COCO counts from 1, and some files from 0.
        indices = [int(value) - start for value in numbers]
    elif all(end in joints for end in ends):
        indices = [joints.index(end) for end in ends]
    else:
        return unused("it is not made of joints' numbers")
    if indices and max(indices) >= len(joints):
        return unused(f"it names joint {max(numbers):.0f}, and there are only {len(joints)}")
    return tuple(zip(indices[::2], indices[1::2], strict=True)), []
