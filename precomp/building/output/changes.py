"""This module says how the job in a destination differs from the one that is asked for."""

from collections.abc import Collection

import msgspec

from precomp.building.fingerprint import affects, settings
from precomp_schemas.manifest import Job


def changes(old: Job, new: Job, contents: bool = True) -> list[str]:
    """Describe each difference. Without `contents`, edits that keep a file's size do not count."""
    found = list(changed_settings(old, new).values())
    if old.inputs.keys() != new.inputs.keys():
        found.append(f"the splits were {', '.join(old.inputs)} and are now {', '.join(new.inputs)}")
    shared = [name for name in new.inputs if name in old.inputs]
    if earlier := [n for n in shared if new.inputs[n].contents and not old.inputs[n].contents]:
        found.append(
            f"an earlier release of precomp built {', '.join(earlier)}, and recorded too little to "
            "show whether the sources and targets are still the same"
        )
    for name in shared:
        was, now = old.inputs[name], new.inputs[name]
        if was.views != now.views:
            found.append(f"the views of {name} were {was.views} and are now {now.views}")
        if name in earlier:
            continue
        if was.annotations != now.annotations:
            found.append(f"the annotations of {name} have changed")
        elif was.images != now.images and old.limit == new.limit:
            found.append(f"the names or sizes of the images of {name} have changed")
        elif contents and was.contents != now.contents and old.limit == new.limit:
            found.append(f"the contents of the images or label images of {name} have changed")
        if was.tasks != now.tasks and not found:
            found.append(f"{name} was cut into {was.tasks} tasks and is now cut into {now.tasks}")
        if was.vocabulary != now.vocabulary and not found:
            found.append("the classes or joints, or their order, have changed")
        if list(was.members) != list(now.members) and not found:
            found.append(f"another version of precomp stored other members for {name}")
    return found


def conflicts(old: Job, new: Job, kept: Collection[str]) -> list[str]:
    """Describe the differences that would put the `kept` splits at odds with the new ones."""
    found = [
        text
        for key, text in changed_settings(old, new).items()
        if any(affects(key, split) for split in kept)
    ]
    if not found and len({inputs.vocabulary for inputs in new.inputs.values()}) > 1:
        found.append("the classes or joints, or their order, have changed")
    return found


def changed_settings(old: Job, new: Job) -> dict[str, str]:
    """Describe each setting that differs, by its name."""
    before, after = settings(old), settings(new)
    return {
        key: f"{key} was {_shown(before.get(key))} and is now {_shown(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key)
    }


def _shown(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
