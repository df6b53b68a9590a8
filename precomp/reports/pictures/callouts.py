"""A close-up of one person names each joint, which shows up joints that are out of order."""

import cv2
import numpy as np

from precomp.arrays import Array, Flags
from precomp.reports.pictures.colours import FAINT, PAPER, joint_colours
from precomp.reports.pictures.overlays import TAG_HEIGHT, Layer, Pen, Tag, shortened
from precomp.reports.pictures.panels import Info, Panel, Picture, Sample

_SIDE, _MARGIN, _ROW = 360, 136, TAG_HEIGHT + 3
WIDTH = _SIDE + 2 * _MARGIN


def clearest(sample: Sample, info: Info) -> tuple[float, int]:
    """Return how well the best person shows the joints, or 0 for nobody, and that person's row."""
    merits = [
        seen.sum() * (1 + np.sqrt(np.ptp(person[seen, :2], axis=0).prod())) if seen.any() else 0
        for person in sample["keypoints"]
        for seen in [_inside(person, info)]
    ]
    return float(max(merits)), int(np.argmax(merits))


def named_joints(sample: Sample, info: Info) -> Picture:
    """Return a close-up of the clearest person. The sample must have one."""
    person = sample["keypoints"][clearest(sample, info)[1]].astype(np.float64)
    joints = np.flatnonzero(_inside(person, info))
    low, high = person[joints, :2].min(axis=0), person[joints, :2].max(axis=0)
    height = max(_SIDE, -(-len(joints) // 2) * _ROW)
    scale = _SIDE / max(1.25 * (high - low).max(), 32)
    shift = np.array([WIDTH, height]) / 2 - scale * (low + high) / 2
    person[:, :2] = person[:, :2] * scale + shift

    matrix = np.column_stack([np.eye(2) * scale, shift + (scale - 1) / 2])
    image = np.ascontiguousarray(sample["image"].transpose(1, 2, 0))
    pixels = np.array(cv2.warpAffine(image, matrix, (WIDTH, height), borderValue=PAPER), np.uint8)
    pixels[:, :_MARGIN] = pixels[:, -_MARGIN:] = PAPER

    colours, _ = joint_colours(info["joints"], info["flip_pairs"])
    pen, tags = Pen((WIDTH, height)), []
    for before, half in zip(
        (True, False), np.array_split(joints[np.argsort(person[joints, 0])], 2), strict=True
    ):
        x = _MARGIN - 3 if before else WIDTH - _MARGIN + 3
        half = half[np.argsort(person[half, 1])]
        for joint, y in zip(half, _spaced(person[half, 1], height), strict=True):
            pen.line(np.array([x, y]), person[joint], FAINT, 1)
            name = shortened(info["joints"][joint])
            tags.append(Tag(x, y - TAG_HEIGHT / 2, name, colours[joint], before))
    person[np.setdiff1d(range(len(person)), joints)] = 0
    bones = Panel((WIDTH, height), 1, info).people(person[None])
    return Picture("joint names", pixels, {"keypoints": Layer(pen.over(bones.pixels), {}, tags)})


def _inside(person: Array, info: Info) -> Flags:
    within = ((person[:, :2] >= 0) & (person[:, :2] < info["size"])).all(axis=1)
    return np.asarray(within & (person[:, 2] > 0))


def _spaced(wanted: Array, height: int) -> list[float]:
    """Move rising heights until they are a row apart and inside the picture."""
    rows = np.arange(len(wanted)) * _ROW
    pushed_down = np.maximum.accumulate(wanted - rows)
    pushed_up = np.minimum.accumulate((wanted - rows)[::-1])[::-1]
    room = height - _ROW * (len(wanted) - 0.5)
    return list((((pushed_down + pushed_up) / 2).clip(_ROW / 2, room) + rows).tolist())
