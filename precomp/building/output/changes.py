"""This module says how the job in a destination differs from the one that is asked for."""

from collections.abc import Collection, Iterator

import msgspec

from precomp.annotations.setup import Setup
from precomp.building.fingerprint import affects, settings
from precomp_schemas.manifest import Inputs, Job, Manifest

_REORDERED = "the classes or joints, or their order, have changed"


def changes(old: Job, manifest: Manifest | None, new: Job, setup: Setup) -> list[str]:
    """Describe each difference that changes what a dataset means, and so needs --overwrite."""
    found = list(changed_settings(old, new).values())
    if not old.inputs.keys() <= new.inputs.keys():
        found.append(f"the splits were {', '.join(old.inputs)} and are now {', '.join(new.inputs)}")
    pairs = [
        (name, old.inputs[name], now) for name, now in new.inputs.items() if name in old.inputs
    ]
    for name, was, now in pairs:
        if was.views != now.views:
            found.append(f"the views of {name} were {was.views} and are now {now.views}")
    if any(was.vocabulary != now.vocabulary for _, was, now in pairs):
        found += _renumbered(manifest, setup) if manifest else [_REORDERED]
    for name, was, now in pairs:
        if list(was.members) != list(now.members) and not found:
            found.append(f"{name} had the members {', '.join(was.members)}, and would have others")
    return found


def _renumbered(old: Manifest, setup: Setup) -> Iterator[str]:
    """Describe names whose numbers would change. Classes may come and go at the end of the list."""
    new, other_limbs = setup.vocabulary, setup.has_other_limbs(old.skeleton)
    if other_limbs and old.source_joints == setup.source_joints:
        yield "the limbs have changed"
    for noun, before, after in (
        ("class", [each.name for each in old.classes], [each.name for each in new.classes]),
        ("input class", [c.name for c in old.input_classes], [c.name for c in new.input_classes]),
        ("joint", old.source_joints, setup.source_joints),
        ("camera", old.cameras, new.cameras),
    ):
        pairs = enumerate(zip(before, after, strict=False))
        if moved := next(((n, a, b) for n, (a, b) in pairs if a != b), None):
            yield "{} {} was {!r} and would be renumbered to mean {!r}".format(noun, *moved)
        elif len(before) != len(after) and not noun.endswith("class"):
            yield f"there were {len(before)} {noun}s and are now {len(after)}"


def same_sources(old: Inputs | None, new: Inputs) -> bool:
    """Say whether a split is made from the same files, however its shards are cut."""
    return (
        old is not None
        and msgspec.structs.replace(old, tasks=new.tasks, updated=new.updated) == new
    )


def same_job(old: Job, new: Job) -> bool:
    """Say whether two jobs give the same samples."""
    if old.inputs.keys() != new.inputs.keys() or changed_settings(old, new):
        return False
    return all(same_sources(old.inputs[name], each) for name, each in new.inputs.items())


def conflicts(old: Job, new: Job, kept: Collection[str]) -> list[str]:
    """Describe the differences that would put the `kept` splits at odds with the new ones."""
    found = [
        text
        for key, text in changed_settings(old, new).items()
        if any(affects(key, split) for split in kept)
    ]
    if not found and len({inputs.vocabulary for inputs in new.inputs.values()}) > 1:
        found.append(_REORDERED)
    return found


def changed_settings(old: Job, new: Job) -> dict[str, str]:
    """Describe each setting that differs, by its name."""
    before, after = settings(old), settings(new)
    found = {
        key: f"{key} was {_shown(before.get(key))} and is now {_shown(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key)
    }
    if "version" in found:  # No option sets it.
        found["version"] = "an earlier release built it, and framed images in another way"
    return found


def _shown(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
