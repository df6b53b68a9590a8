import numpy as np
import pytest

from precomp.metrics.truth import Annotation, Truth
from precomp.metrics.voc import voc_metrics


def iou(a, b):
    wide, high = (max(0, min(a[n + 2], b[n + 2]) - max(a[n], b[n])) for n in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return wide * high / (areas - wide * high)


def plain_ap(found, labels, number):
    """Score one class as VOC's development kit describes it, one detection at a time."""
    own = [[row for row in rows if row[4] == number] for rows in labels]
    wanted = sum(not row[5] for rows in own for row in rows)
    ranked = sorted((-row[4], n, list(row)) for n, rows in enumerate(found) for row in rows)
    taken, curve = set(), []
    for _, image, row in ranked:
        overlap, best = max(((iou(row, b), n) for n, b in enumerate(own[image])), default=(0, 0))
        if row[5] != number or (overlap > 0.5 and own[image][best][5]):
            continue
        taken |= {(image, best)} if overlap > 0.5 else set()
        curve.append((len(taken) / wanted, len(taken) / (len(curve) + 1)))

    def precision(recall):
        return max((p for r, p in curve if r >= recall), default=0)

    every = [precision(n / wanted) for n in range(1, wanted + 1)]
    return np.mean(every), np.mean([precision(recall) for recall in np.arange(0, 1.1, 0.1)])


def scored(found, labels):
    truths = [
        Truth(
            n,
            (100, 100),
            np.ones(2),
            tuple(Annotation(1, (x, y, r - x, b - y), c, 0, hard) for x, y, r, b, c, hard in rows),
            None,
        )
        for n, rows in enumerate(labels)
    ]
    return voc_metrics([np.reshape(rows, (-1, 6)) for rows in found], truths, lambda n: n)


@pytest.mark.parametrize("seed", range(8))
def test_both_figures_equal_a_plain_walk_down_the_detections(seed):
    rng = np.random.default_rng(seed)
    labels = [
        [
            [*(low := rng.uniform(0, 30, 2)), *low + rng.uniform(20, 40, 2), n % 3, n > 5]
            for n in range(count)
        ]
        for count in (8, 0, 3, 7)
    ]
    found = [
        [[*row[:4] + rng.normal(0, 3, 4), rng.random(), rng.integers(4)] for row in rows * 3]
        for rows in (labels[0], labels[0], [], labels[3])
    ]
    expected = np.mean([plain_ap(found, labels, number) for number in range(3)], axis=0)
    assert 0 < expected[0] < 1
    assert list(scored(found, labels).values()) == pytest.approx(expected.tolist())


def test_a_second_detection_of_a_box_is_wrong_even_where_it_also_fits_another():
    labels = [[[0, 0, 10, 10, 0, 0], [1, 0, 11, 10, 0, 0]]]
    found = [[[0, 0, 10, 10, 0.9, 0], [0, 0, 10, 10, 0.8, 0]]]
    assert scored(found, labels) == pytest.approx({"voc_map": 0.5, "voc07_map": 6 / 11})


def test_no_detections_score_nothing_and_no_boxes_give_no_figure():
    assert scored([[]], [[[0, 0, 9, 9, 0, 0]]]) == {"voc_map": 0, "voc07_map": 0}
    assert scored([[[0, 0, 9, 9, 1, 0]]], [[[0, 0, 9, 9, 0, 1]]]) == {}
