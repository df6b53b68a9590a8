"""The targets that a recipe asks for."""

from precomp.targets.heatmaps import Heatmaps
from precomp.targets.loss_mask import LossMask
from precomp.targets.pafs import Pafs
from precomp.targets.plain import Image, Keypoints
from precomp.targets.scene import Target
from precomp.targets.skeleton import Rig
from precomp_schemas.manifest import Storage
from precomp_schemas.recipe import Recipe


def choose_targets(recipe: Recipe, rig: Rig, storage: Storage, people: int) -> tuple[Target, ...]:
    """`people` is the most that any sample of the split has."""
    joints, limbs = len(rig.skeleton.joints), rig.skeleton.limbs
    targets: list[Target] = [Image(storage), Keypoints(people, joints, rig.partners)]
    if recipe.heatmaps:
        targets.append(Heatmaps(recipe.heatmaps, recipe.stride, joints, rig.partners))
    if recipe.pafs and limbs:
        targets.append(Pafs(recipe.pafs, recipe.stride, limbs, rig.partners))
    if recipe.loss_mask:
        targets.append(LossMask(recipe.stride))
    return tuple(targets)
