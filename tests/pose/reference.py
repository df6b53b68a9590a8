"""Plain, slow versions of mmpose's targets and decoders, in its coordinates: ours minus 0.5."""

import math

import numpy as np


def cells_per_pixel(grid, size, stride):
    size = np.array(size)
    return (size // stride - 1) / (size - 1) if grid == "udp" else np.full(2, 1 / stride)


def heatmaps(joints, size, grid, stride=4, sigma=2.0):
    """Return the maps and weights of `(K, 3)` joints. `sigma` is in cells."""
    cells = np.array(size) // stride
    y, x = np.indices(cells[::-1])
    maps, weights = np.zeros((len(joints), *y.shape)), np.zeros(len(joints))
    for n, joint in enumerate(joints.astype(float)):
        exact = (joint[:2] - 0.5) * cells_per_pixel(grid, size, stride)
        anchor = exact if grid == "dark" else np.array([int(each + 0.5) for each in exact])
        if joint[2] and all(anchor - 3 * sigma < cells) and all(anchor + 3 * sigma + 1 >= 0):
            u, v = anchor if grid == "msra" else exact
            maps[n], weights[n] = np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * sigma**2)), 1
    return maps, weights


def blurred(cells):
    """Return a map under an 11x11 Gaussian of sigma 2, with its maximum restored."""
    taps = np.exp(-(np.arange(-5, 6) ** 2) / 8)
    result = cells.astype(float)
    for axis in (0, 1):
        result = np.apply_along_axis(np.convolve, axis, result, taps, "same")
    return result * cells.max() / result.max()


def peak(cells, size, grid):
    """Return the x and y, in our coordinates, of a map whose peak is not at an edge."""
    y, x = np.unravel_index(cells.argmax(), cells.shape)
    if grid == "msra":
        step = np.sign([cells[y, x + 1] - cells[y, x - 1], cells[y + 1, x] - cells[y - 1, x]]) / 4
    else:
        f = np.log(np.maximum(blurred(cells), 1e-3))[y - 2 : y + 3, x - 2 : x + 3]
        slope = np.array([f[2, 3] - f[2, 1], f[3, 2] - f[1, 2]]) / 2
        if grid == "dark":
            xx, yy = (f[2, 4] + f[2, 0] - 2 * f[2, 2]) / 4, (f[4, 2] + f[0, 2] - 2 * f[2, 2]) / 4
            xy = (f[3, 3] + f[1, 1] - f[1, 3] - f[3, 1]) / 4
        else:
            xx, yy = f[2, 3] + f[2, 1] - 2 * f[2, 2], f[3, 2] + f[1, 2] - 2 * f[2, 2]
            xy = (f[3, 3] + f[1, 1] + 2 * f[2, 2] - f[2, 3] - f[2, 1] - f[3, 2] - f[1, 2]) / 2
        step = -np.linalg.solve([[xx, xy], [xy, yy]], slope)
    return np.add((x, y), step) / cells_per_pixel(grid, size, size[0] // cells.shape[1]) + 0.5


def simcc(joints, size, sigmas=(4.9, 5.66), ratio=2):
    """Return the x bins, the y bins and the weights of `(K, 3)` joints."""
    lengths, reach = np.array(size) * ratio, 3 * np.array(sigmas)
    bins, weights = [np.zeros((len(joints), n)) for n in lengths], np.zeros(len(joints))
    for n, joint in enumerate(joints.astype(float)):
        centre = np.array([round(ratio * (each - 0.5)) for each in joint[:2]])
        if joint[2] and all(centre - reach < lengths) and all(centre + reach + 1 >= 0):
            weights[n] = 1
            for rows, middle, sigma in zip(bins, centre, sigmas, strict=True):
                rows[n] = np.exp(-((np.arange(rows.shape[1]) - middle) ** 2) / (2 * sigma**2))
    return *bins, weights


def rescored_and_suppressed(people, sigmas, aspect, threshold=0.9):
    """Return the kept ones of an image's dicts of `keypoints`, `bbox` and `box_score`."""
    for one in people:
        sure = [v for v in one["keypoints"][2::3] if v > 0.2]
        one["score"] = one["box_score"] * sum(sure) / max(len(sure), 1)
        width = 1.25 * max(one["bbox"][2], one["bbox"][3] * aspect)
        one["window"] = width * width / aspect

    def oks(a, b):
        area, total = (a["window"] + b["window"]) / 2, 0
        for n, sigma in enumerate(sigmas):
            apart = math.dist(a["keypoints"][3 * n : 3 * n + 2], b["keypoints"][3 * n : 3 * n + 2])
            total += math.exp(-(apart**2) / (2 * area * (2 * sigma) ** 2))
        return total / len(sigmas)

    kept = []
    for one in sorted(people, key=lambda one: -one["score"]):
        if all(oks(one, other) <= threshold for other in kept):
            kept.append(one)
    return kept
