"""Check what readers assume of a manifest. Its checksum shows only that it was not altered.

After these checks, its paths stay inside the dataset, and whatever is sized from it is bounded by
the files that it lists or by a stated limit.
"""

from itertools import pairwise

from precomp.store.formats import STORES
from precomp.store.layout import check_layout
from precomp.store.members import layout_members, member_axes
from precomp.store.names import pending_path, task_number
from precomp_schemas.manifest import Manifest, Split
from precomp_schemas.recipe import MAX_CANVAS, parse_size


def check_manifest(manifest: Manifest) -> None:
    """Raise ValueError, with the cause, if the manifest breaks a rule."""
    if not manifest.splits or manifest.splits.keys() != manifest.inputs.keys():
        raise ValueError("its splits are not those of its inputs")
    # While a build switches to new shards, the manifest lists no other files.
    if tuple(f.path for f in manifest.files) not in (
        (),
        STORES[manifest.format].group_paths(manifest),
    ):
        raise ValueError(f"its files are not those of the format {manifest.format}")
    for size in filter(None, (manifest.recipe.size, manifest.recipe.eval.size)):
        if max(parse_size(size)) > MAX_CANVAS:
            raise ValueError(f"its recipe has a side of over {MAX_CANVAS:,} pixels")
    if skeleton := manifest.skeleton:
        ends = {end for pair in (*skeleton.limbs, *skeleton.flip_pairs) for end in pair}
        if not ends <= set(range(len(skeleton.joints))):
            raise ValueError("its skeleton has a limb or a flip pair of no known joint")
    for name, split in manifest.splits.items():
        check_layout(split.layout)
        once = split.layout.once
        zoom = split.layout.zoom and (once or not manifest.recipe.view.fresh)
        if once != bool(manifest.recipe.crop) or (once and split.views > 1) or zoom:
            raise ValueError(f"the split {name} is not stored as its recipe says")
        _check_runs(split)
        _check_files(manifest, name, split)


def _check_runs(split: Split) -> None:
    runs: dict[int, list[tuple[int, int]]] = {}
    for shard in split.shards:
        runs.setdefault(shard.view, []).append((task_number(shard.files[0].path), shard.samples))
    first = runs.get(0, [])
    alike = len(runs) == split.views and all(runs.get(view) == first for view in range(len(runs)))
    if not alike or sum(samples for _, samples in first) != split.samples:
        raise ValueError("its shards do not add up to its samples")
    if any(task >= later for (task, _), (later, _) in pairwise(first)):
        raise ValueError("it lists a shard twice, or out of order")


def _check_files(manifest: Manifest, name: str, split: Split) -> None:
    store, axes = STORES[manifest.format], member_axes(split.layout)
    least = sum(member.unit for member in layout_members(split.layout) if member.most_rows is None)
    for shard in split.shards:
        paths = tuple(file.path for file in shard.files)
        own = store.shard_paths(name, shard.view, task_number(paths[0]), axes)
        if paths not in (own, tuple(map(pending_path, own))):
            raise ValueError(
                f"the shard of {paths[0]!r} lacks a file, or names one that is not its"
            )
        if shard.samples * least > sum(file.size for file in shard.files):
            raise ValueError(f"the shard of {paths[0]!r} is too small to hold its samples")
