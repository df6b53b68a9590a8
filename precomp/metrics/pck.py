"""PCK is the percentage of correct keypoints."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from precomp.arrays import Doubles, Flags
from precomp.metrics.truth import Annotation, Truth


def pck(
    key: str,
    predictions: Sequence[Doubles],
    truths: Sequence[Truth],
    joints: Sequence[str],
    reach: Callable[[Annotation], float],
    left_out: Collection[str] = (),
) -> dict[str, float]:
    """Score each sample's `(people, joints, 3)`, in pixel indices, against its labelled people.

    A joint is correct within `reach` of its label, and people whose reach is 0 do not count. The
    overall PCK is over all labelled joints, except for those that are `left_out`.
    """
    correct, labelled = np.zeros((2, len(joints)), np.int64)
    for found, truth in zip(predictions, truths, strict=True):
        shown = truth.annotations if truth.person is None else (truth.person,)
        people = [one for one in shown if one.num_keypoints and not one.iscrowd and reach(one) > 0]
        labels = np.reshape([one.keypoints for one in people], (-1, 1, len(joints), 3))
        distances = np.linalg.norm(labels[..., :2] - found[..., :2], axis=-1)
        near = distances <= np.reshape([reach(one) for one in people], (-1, 1, 1))
        correct += _matched(near & (labels[..., 2] > 0) & (found[..., 2] != 0)).sum(axis=0)
        labelled += (labels[:, 0, :, 2] > 0).sum(axis=0)

    parts = {key: [n for n, name in enumerate(joints) if name not in left_out]}
    parts |= {f"{key}/{name}": [n] for n, name in enumerate(joints)}
    return {
        name: float(100 * correct[part].sum() / labelled[part].sum())
        for name, part in parts.items()
        if labelled[part].any()
    }


def _matched(hits: Flags) -> Flags:
    """Pair people one to one by `(labelled, predicted, joints)` hits, and return their hits."""
    counts = hits.sum(axis=2)
    taken = np.zeros(counts.shape, np.bool_)
    while counts.any():
        label, prediction = np.unravel_index(counts.argmax(), counts.shape)
        taken[label, prediction] = True
        counts[label] = counts[:, prediction] = 0
    return hits[taken]
