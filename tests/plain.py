"""The targets' definitions in slow, plain NumPy, sharing nothing with the kernels."""

import numpy as np


def _centres(size, pitch):
    return np.meshgrid(*((np.arange(side // pitch) + 0.5) * pitch for side in size))


def cell_means(maps, stride):
    channels, height, width = maps.shape
    return maps.reshape(channels, height // stride, stride, width // stride, stride).mean((2, 4))


def heatmaps(people, size, stride, sigma, cutoff=0.01, sampling="area", background=False):
    x, y = _centres(size, 1 if sampling == "area" else stride)
    maps = np.zeros((people.shape[1], *x.shape))
    for person in people.astype(np.float64):
        for joint, (px, py, v) in enumerate(person):
            g = np.exp(-((x - px) ** 2 + (y - py) ** 2) / (2 * sigma**2))
            maps[joint] = np.maximum(maps[joint], g * (g >= cutoff) * (v > 0))
    if background:
        maps = np.concatenate([maps, 1 - maps.max(axis=0, keepdims=True)])
    return cell_means(maps, stride) if sampling == "area" else maps


def pafs(people, limbs, size, stride, half_width):
    x, y = _centres(size, 1)
    maps = np.zeros((len(limbs), 2, *x.shape))
    for n, ends in enumerate(limbs):
        count = np.zeros(x.shape)
        for a, b in people[:, list(ends)].astype(np.float64):
            length = np.hypot(*(b - a)[:2])
            if a[2] <= 0 or b[2] <= 0 or length == 0:
                continue
            u = (b - a)[:2] / length
            on = abs((x - a[0]) * u[1] - (y - a[1]) * u[0]) <= half_width
            for at, axis in ((x, 0), (y, 1)):
                on &= at >= min(a[axis], b[axis]) - half_width
                on &= at <= max(a[axis], b[axis]) + half_width
            maps[n] += u[:, None, None] * on
            count += on
        maps[n] /= np.maximum(count, 1)
    return cell_means(maps.reshape(-1, *x.shape), stride)


def loss_mask(ignored, to_source, size, stride):
    x, y = _centres(size, 1)
    u, v = (np.floor(a * x + b * y + c).astype(int) for a, b, c in to_source[:2])
    inside = (u >= 0) & (u < ignored.shape[1]) & (v >= 0) & (v < ignored.shape[0])
    hit = inside & (ignored[v * inside, u * inside] != 0)
    return cell_means(1.0 - hit[None], stride)


def unpack(base, step, index):
    """In 64 bits, so that a pixel outside 0..255 shows."""
    levels = np.stack([index & 15, index >> 4], axis=-1).reshape(len(index), -1).astype(np.int64)
    base, step = (part.astype(np.int64).repeat(4, 1).repeat(4, 2) for part in (base, step))
    return base + levels * step


def random_people(random, size, joints=4):
    """Up to three people, some past the borders, and some joints unlabelled."""
    people = random.uniform(-0.3, 1.3, (random.integers(0, 4), joints, 3)) * (*size, 1)
    people[..., 2] = random.choice(3, people.shape[:2], p=(0.15, 0.25, 0.6))
    return people.astype(np.float32)
