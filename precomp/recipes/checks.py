"""Turn a recipe's values into a Recipe, or say which is wrong and what is nearest."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect as types

from precomp.errors import UsageError, suggest
from precomp.images.framing import training_canvas
from precomp.skeletons.known import SKELETONS
from precomp.targets.target_set import check_annotations
from precomp.text.formatting import tidy_name
from precomp_schemas.recipe import (
    MAX_CANVAS,
    RECIPE_VERSION,
    ClassSettings,
    CropSettings,
    Recipe,
    SkeletonSettings,
    ViewSettings,
    parse_size,
)


@cache
def _recipe_type() -> types.StructType:
    recipe = types.type_info(Recipe)
    assert isinstance(recipe, types.StructType)
    return recipe


def checked_recipe(values: dict[str, Any]) -> Recipe:
    values = {"version": RECIPE_VERSION, **values}
    recipe = msgspec.convert(_checked(values, _recipe_type(), ""), Recipe)
    if recipe.version != RECIPE_VERSION:
        raise UsageError(f"only version {RECIPE_VERSION} can be built. Leave out the key version.")
    if len(recipe.pixels.bands) not in (0, 1, 3):
        raise UsageError("pixels.bands takes three bands, or one for grey, as in [4, 1, 2].")
    _check_sizes(recipe)
    _check_ranges("view", recipe.view, "scale", "stretch")
    if recipe.crop:
        _check_ranges("crop", recipe.crop, "scale", "aspect", "area")
        _check_stored_once(recipe)
    elif recipe.pixels.longest_side:
        raise UsageError("pixels.longest_side is for images that are stored once, with a [crop].")
    recipe = check_annotations(recipe)
    _check_fixed_view(recipe)
    _check_person_views(recipe)
    _check_classes(recipe.classes)
    _check_skeleton(recipe.skeleton)
    return recipe


def checked_crop(crop: CropSettings, changes: Mapping[str, Any]) -> CropSettings:
    """Return `crop` with these keys changed, or raise UsageError."""
    values = msgspec.structs.asdict(crop) | dict(changes)
    checked = _checked(values, types.type_info(CropSettings), "crop")
    crop = msgspec.convert(checked, CropSettings)
    _check_ranges("crop", crop, "scale", "aspect", "area")
    return crop


def _check_ranges(name: str, table: object, *keys: str) -> None:
    for key in keys:
        low, high = getattr(table, key) or (0, 0)
        if low > high:
            raise UsageError(f"{name}.{key} goes from low to high. Did you mean [{high}, {low}]?")


def _check_stored_once(recipe: Recipe) -> None:
    if recipe.margin or recipe.person or recipe.view != ViewSettings():
        raise UsageError(
            "[crop] stores each image once, and margin, [view] and [person] are for stored views. "
            "Leave out one or the other."
        )


def _check_fixed_view(recipe: Recipe) -> None:
    view = recipe.view
    if view.fit == "crop" and (recipe.margin or recipe.person or view != ViewSettings(fit="crop")):
        raise UsageError(
            'view.fit = "crop" stores one fixed view, so it takes margin = 0, no [person], and no '
            "other key of [view]."
        )


def _check_person_views(recipe: Recipe) -> None:
    for key in ("shift", "half_body", "fresh"):
        if getattr(recipe.view, key) and not recipe.person:
            raise UsageError(
                f"view.{key} is for one person a sample. Leave it out, or use --recipe hrnet."
            )
    if max(canvas := training_canvas(recipe)) > MAX_CANVAS and recipe.view.fresh:
        raise UsageError(
            f"view.fresh needs a canvas of {canvas[0]}x{canvas[1]} for this size and view.scale, "
            f"past the limit of {MAX_CANVAS} a side. Lower one of them, or set view.fresh=false."
        )


def _check_classes(classes: ClassSettings) -> None:
    changed = [*classes.rename, *(name for members in classes.merge.values() for name in members)]
    for name, count in Counter(changed).most_common(1):
        if count > 1:
            raise UsageError(f"classes.rename and classes.merge name {name!r} twice. Name it once.")
    for name in classes.keep:
        if name in classes.drop:
            raise UsageError(f"classes.keep and classes.drop both name {name!r}. Name it once.")


def _check_skeleton(skeleton: SkeletonSettings) -> None:
    if skeleton.name and skeleton.name not in SKELETONS:
        raise UsageError(
            f"skeleton.name cannot be {skeleton.name!r}. {suggest(skeleton.name, SKELETONS)}"
        )
    for keys, names in (
        ("skeleton.joints names", skeleton.joints),
        ("skeleton.upper and skeleton.lower name", skeleton.upper + skeleton.lower),
    ):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise UsageError(f"{keys} {repeated[0]!r} twice. Name it once.")


def _checked(value: Any, kind: types.Type, key: str) -> Any:
    """Return `value` in the form that `kind` takes."""
    match kind:
        case types.Metadata():
            return _checked(value, kind.type, key)
        case types.UnionType():
            return _checked_union(value, kind, key)
        case types.StructType():
            return _checked_table(value, kind, key)
        case types.LiteralType():
            if value not in kind.values:
                raise UsageError(
                    f"{key} cannot be {value!r}. {suggest(value, map(str, kind.values))}"
                )
        case types.BoolType():
            if not isinstance(value, bool):
                raise UsageError(f"{key} cannot be {value!r}. {suggest(value, ['true', 'false'])}")
        case types.IntType() | types.FloatType():
            return _checked_number(value, kind, key)
        case types.StrType() if key == "eval.size" and value == "auto":
            return value
        case types.StrType():
            return _checked_size(value, key) if kind.pattern else str(value)
        case types.TupleType():  # A range or a colour, for which one number can stand.
            count = len(kind.item_types)
            items = value if _is_list(value) else [value] * count
            if len(items) != count:
                wanted = "a pair of" if count == 2 else count
                raise UsageError(f"{key} takes {wanted} numbers, not {value!r}.")
            return [_checked(item, kind.item_types[0], key) for item in items]
        case types.VarTupleType(item_type=types.TupleType() as anchor):
            if not (value and _is_list(value) and all(map(_is_list, value))):
                raise UsageError(
                    f'{key} takes pairs, as in [[1.3, 1.7], [3.2, 4]], or "auto", not {value!r}.'
                )
            return [_checked(item, anchor, key) for item in value]
        case types.VarTupleType(item_type=types.StrType()):
            return [_checked_name(name, key) for name in (value if _is_list(value) else [value])]
        case types.VarTupleType(item_type=types.LiteralType()) if isinstance(value, str):
            return _checked([word.strip() for word in value.split(",")], kind, key)
        case types.VarTupleType(item_type=types.IntType() | types.LiteralType()):
            items = value if _is_list(value) else [value]
            return [_checked(item, kind.item_type, key) for item in items]
        case types.DictType():
            return _checked_renaming(value, kind, key)
        case types.VarTupleType():
            names = value if _is_list(value) else [value]
            if not all(type(name) in (int, str) for name in names):
                raise UsageError(f'{key} takes names or ids, as in ["void", 11], not {value!r}.')
            return names
    return value


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _checked_name(value: Any, key: str) -> str:
    if type(value) not in (int, str) or not tidy_name(value):
        nouns = "joints" if key.startswith("skeleton") else "classes"
        raise UsageError(f"{key} takes the names of {nouns}, not {value!r}.")
    return tidy_name(value)


def _checked_renaming(value: Any, kind: types.DictType, key: str) -> dict[str, Any]:
    one = isinstance(kind.value_type, types.StrType)
    if not isinstance(value, dict) or not all(item or item == 0 for item in value.values()):
        examples = {"classes.rename": "automobile=car", "classes.merge": "vehicle=car,truck"}
        example = examples.get(key, "snout=nose" if one else "nose=1.5")
        raise UsageError(f"{key} is a table, as in --set {key}.{example}. It cannot be {value!r}.")
    names = {
        _checked_name(name, key): _checked_name(item, key)
        if one
        else _checked(item, kind.value_type, key)
        for name, item in value.items()
    }
    return dict(sorted(names.items()))


def _checked_union(value: Any, kind: types.UnionType, key: str) -> Any:
    if kind.includes_none:  # A table or a size, which false turns off.
        if value is None or value is False:
            return None
        return _checked({} if value is True else value, kind.types[0], key)
    if key == "eval.sigmas":
        return _checked_sigmas(value, key)
    if key in ("pixels.window", "pixels.float_window") and value != "auto":
        return _checked_window(value, kind, key)
    if key == "yolo.anchors" and value != "auto":
        pairs = next(each for each in kind.types if isinstance(each, types.VarTupleType))
        return _checked(value, pairs, key)
    try:
        return (
            value if value == "auto" else msgspec.convert(value, list[tuple[str | int, str | int]])
        )
    except msgspec.ValidationError:
        raise UsageError(
            f'{key} takes "auto" or pairs of joints or classes, as in [["left_eye", "right_eye"]], '
            f"not {value!r}."
        ) from None


def _checked_sigmas(value: Any, key: str) -> Any:
    numbers = value if _is_list(value) else [value]
    valid = len(numbers) and all(type(n) in (int, float) and 0 < n <= 10 for n in numbers)
    if not (valid or isinstance(value, str)):
        raise UsageError(
            f"{key} takes a number above 0 and up to 10, one for each joint, or the name of a "
            f"known skeleton, not {value!r}."
        )
    return value


def _checked_window(value: Any, kind: types.UnionType, key: str) -> Any:
    pair = next(each for each in kind.types if isinstance(each, types.TupleType))
    window = _checked(value, pair, key) if _is_list(value) else None
    if not window or window[0] >= window[1]:
        raise UsageError(
            f'{key} takes "auto" or a low and a higher value, as in [0, 4095], not {value!r}.'
        )
    return window


def _checked_table(value: Any, kind: types.StructType, key: str) -> dict[str, Any]:
    prefix = f"{key}." if key else ""
    fields = {field.name: field for field in kind.fields}
    if not isinstance(value, dict):
        raise UsageError(f"{key} is a table. Set one of: {', '.join(_keys(kind, prefix))}.")
    for name, item in value.items():
        if name not in fields:
            wrong = prefix + name
            if isinstance(item, dict) and item:
                wrong += f".{next(iter(item))}"
            raise UsageError(f"there is no key {wrong!r}. {_nearest_key(wrong)}")
    for name, field in fields.items():
        if field.required and name not in value:
            raise UsageError(
                f"the key {prefix}{name} is missing. "
                "`precomp recipes NAME` prints a whole file to start from."
            )
    return {name: _checked(item, fields[name].type, prefix + name) for name, item in value.items()}


def _keys(kind: types.StructType, prefix: str = "") -> list[str]:
    keys = []
    for field in kind.fields:
        inner = field.type.types[0] if isinstance(field.type, types.UnionType) else field.type
        if isinstance(inner, types.StructType):
            keys += _keys(inner, f"{prefix}{field.name}.")
        else:
            keys.append(prefix + field.name)
    return keys


def _nearest_key(wrong: str) -> str:
    keys = _keys(_recipe_type())
    misplaced = [key for key in keys if key.rpartition(".")[2] == wrong.rpartition(".")[2]]
    if len(misplaced) > 1 and "." in wrong:  # The table's name is misspelt, and tells them apart.
        return suggest(wrong, misplaced)
    return f"Did you mean {' or '.join(misplaced)}?" if misplaced else suggest(wrong, keys)


def _checked_number(value: Any, kind: types.IntType | types.FloatType, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise UsageError(f"{key} takes a number from {kind.ge} to {kind.le}, not {value!r}.")
    assert kind.ge is not None and kind.le is not None
    nearest = min(max(value, kind.ge), kind.le)
    if isinstance(kind, types.IntType):
        nearest = round(nearest)
    if nearest != value:
        raise UsageError(f"{key} cannot be {value}. The nearest allowed value is {nearest}.")
    return nearest if isinstance(kind, types.IntType) else float(nearest)


def _checked_size(value: Any, key: str) -> str:
    text = "x".join(map(str, value)) if _is_list(value) else str(value)
    found = re.fullmatch(r"([1-9][0-9]{0,8})(?:\s*[xX×]\s*([1-9][0-9]{0,8}))?", text)
    if not found:
        sides = re.findall(r"[1-9][0-9]*", text) or ["368"]
        raise UsageError(f"{key} takes WIDTHxHEIGHT, as in {sides[0]}x{sides[-1]}, not {value!r}.")
    return f"{found[1]}x{found[2] or found[1]}"


def _check_sizes(recipe: Recipe) -> None:
    def nearest(length: int, step: int) -> int:
        return (length + step // 2) // step * step

    why = "so that crops hold whole cells and pixel blocks"
    if recipe.margin % (step := recipe.crop_step):
        raise UsageError(
            f"margin must be a multiple of {step}, {why}. "
            f"The nearest is {nearest(recipe.margin, step)}."
        )
    step = math.lcm(step, recipe.stride)
    for key, size, margin in (
        ("size", recipe.size, recipe.margin),
        ("eval.size", recipe.eval.size or recipe.size, 0),
    ):
        if size == "auto":
            continue
        sides = parse_size(size)
        if max(sides) + margin > MAX_CANVAS:
            raise UsageError(f"{key} {size} makes a canvas past the limit of {MAX_CANVAS} a side.")
        if any(side % step for side in sides):
            right = "x".join(str(max(nearest(side, step), step)) for side in sides)
            raise UsageError(
                f"{key} {size} must be in multiples of {step}, {why}. The nearest is {right}."
            )
