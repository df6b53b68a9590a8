"""What differs between the job in a folder and the one that is asked for."""

import json
from typing import Any

import msgspec

from precomp_schemas.manifest import Job


def changes(old: Job, new: Job) -> list[str]:
    before, after = _settings(old), _settings(new)
    found = [
        f"{key} was {json.dumps(before.get(key))} and is now {json.dumps(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
    if old.inputs.keys() != new.inputs.keys():
        found.append(f"the splits were {', '.join(old.inputs)} and are now {', '.join(new.inputs)}")
    for name in [name for name in new.inputs if name in old.inputs]:
        was, now = old.inputs[name], new.inputs[name]
        if was.annotations != now.annotations:
            found.append(f"the annotations of {name} have changed")
        elif was.images != now.images and old.limit == new.limit:
            found.append(f"the names or sizes of the images of {name} have changed")
        if was.views != now.views:
            found.append(f"the views of {name} were {was.views} and are now {now.views}")
        if was.tasks != now.tasks and not found:
            found.append(f"{name} was cut into {was.tasks} tasks and is now cut into {now.tasks}")
        if was.vocabulary != now.vocabulary and not found:
            found.append("the classes or joints, or their order, have changed")
        if list(was.members) != list(now.members) and not found:
            found.append(f"another version of precomp stored other members for {name}")
    return found


def _settings(job: Job) -> dict[str, Any]:
    """By the names that users give them."""
    values = msgspec.to_builtins(job)
    del values["inputs"]
    values |= {f"the hash of {name}'s target": h for name, h in values.pop("own_targets").items()}
    for key, value in values.pop("recipe").items():
        if isinstance(value, dict):
            values |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            values["recipe" if key == "name" else key] = value
    return dict(values)
