"""Find images that show the same thing: copies, mirrored copies and neighbouring frames."""

import hashlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from precomp.arrays import Array
from precomp.draws import uniform
from precomp.images.photos import MAX_FILE_BYTES, MAX_PIXELS, strict_pillow
from precomp.kernels.cores import usable_cores

_SIDE = 32
_PAN = 4
"""The camera may move by this many of a thumbnail's pixels between two frames."""
_TERMS = 12
"""This many terms of a thumbnail's cosine transform are compared along each axis."""
_TABLES, _BITS, _CHUNK = 24, 24, 8192

_ODD = (-1.0) ** np.arange(_TERMS)
_MIRRORS = np.array(
    [np.outer(_ODD**down, _ODD**across) for down in (0, 1) for across in (0, 1)], np.float32
)
"""Each of the four mirrorings multiplies the cosine terms by these signs."""


@dataclass(frozen=True)
class Thumbnails:
    """Each image has a digest of its file, and a small outline of what it shows."""

    digests: list[bytes | None]
    """A file that is no image has None."""
    outlines: Array
    """These are int8 `(images, 32, 32)`, band-passed so that lighting and noise count little."""

    def frame_similarity(self, a: int, b: int) -> float:
        """Return the correlation of two images, at the best small shift between them."""
        whole, middle = self.outlines[a], self.outlines[b, _PAN:-_PAN, _PAN:-_PAN]
        if not (whole.any() and middle.any()):
            return 0.0
        scores = cv2.matchTemplate(whole.astype("f4"), middle.astype("f4"), cv2.TM_CCORR_NORMED)
        return float(scores.max())

    def identical(self) -> list[tuple[int, int]]:
        """Return pairs that connect all files with the same bytes."""
        first: dict[bytes, int] = {}
        pairs = ((first.setdefault(d, n), n) for n, d in enumerate(self.digests) if d)
        return [(a, b) for a, b in pairs if a != b]

    def copies(self, least: float) -> list[tuple[int, int, float]]:
        """Return pairs that correlate by `least` under some mirroring or quarter turn.

        Each comes with its correlation. Only images whose hashes collide are compared, which keeps
        the time linear.
        """
        terms = np.zeros((len(self.outlines), _TERMS, _TERMS), np.float32)
        for row, outline in zip(terms, self.outlines, strict=True):
            row[:] = cv2.dct(outline.astype("f4"))[:_TERMS, :_TERMS]
        lengths = np.sqrt(np.einsum("nij,nij->n", terms, terms))
        terms /= lengths.clip(1)[:, None, None]
        pairs, found = _collisions(terms, np.flatnonzero(lengths)), []
        for start in range(0, len(pairs), _CHUNK):
            a, b = pairs[start : start + _CHUNK].T
            products = np.stack([terms[a] * terms[b], terms[a] * terms[b].swapaxes(1, 2)])
            scores = np.tensordot(products, _MIRRORS, ((2, 3), (1, 2))).max(axis=(0, 2))
            found += [(int(a[n]), int(b[n]), scores[n]) for n in np.flatnonzero(scores >= least)]
        return found


def read_thumbnails(paths: Sequence[str]) -> Thumbnails:
    outlines = np.zeros((len(paths), _SIDE, _SIDE), np.int8)

    def read(n: int) -> bytes | None:
        try:
            if Path(paths[n]).stat().st_size > MAX_FILE_BYTES:
                return None
            data = Path(paths[n]).read_bytes()
        except OSError:
            return None
        with suppress(Exception):  # Pillow raises many kinds. The build reports bad images.
            outlines[n] = _outline(data)
        return hashlib.sha256(data).digest() if data else None

    digests: list[bytes | None] = []
    with strict_pillow(), ThreadPoolExecutor(usable_cores()) as pool:
        for start in range(0, len(paths), _CHUNK):
            digests += pool.map(read, range(len(paths))[start : start + _CHUNK])
    return Thumbnails(digests, outlines)


def _outline(data: bytes) -> Array:
    with Image.open(io.BytesIO(data)) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError("The image is too large.")
        image.draft("L", (_SIDE, _SIDE))
        grey = np.asarray(image if image.mode[0] in "IF" else image.convert("L"), np.float32)
    small = cv2.resize(np.nan_to_num(grey), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    fine, coarse = (
        cv2.GaussianBlur(small, (0, 0), sigma, borderType=cv2.BORDER_REFLECT) for sigma in (1, 2)
    )
    peak = np.abs(fine - coarse).max()
    # What is left of a blank image is rounding.
    return np.rint((fine - coarse) * (127 / peak if peak > 1e-4 * np.abs(small).max() else 0))


def _collisions(terms: Array, usable: Array) -> Array:
    """Return the `(N, 2)` pairs that share a locality-sensitive hash in any table.

    An image's hash is the lowest of those of its eight orientations.
    """
    pairs = [np.zeros(0, np.int64)]
    flat, powers = terms.reshape(len(terms), _TERMS**2), 2 ** np.arange(_BITS, dtype=np.float32)
    for table in range(_TABLES if len(usable) else 0):
        planes = uniform(_BITS * _TERMS**2, "planes", table).reshape(-1, _TERMS, _TERMS) - 0.5
        turned = np.concatenate([planes * _MIRRORS[:, None], planes.mT * _MIRRORS[:, None]])
        axes = turned.reshape(8 * _BITS, -1).T.astype(np.float32)
        hashes = np.concatenate(
            [
                ((flat[some] @ axes > 0).reshape(-1, 8, _BITS) @ powers).min(axis=1)
                for some in np.split(usable, range(_CHUNK, len(usable), _CHUNK))
            ]
        )
        order = np.argsort(hashes, kind="stable")
        for gap in (1, 2):
            same = hashes[order[gap:]] == hashes[order[:-gap]]
            pairs.append(usable[order[:-gap][same]] * len(terms) + usable[order[gap:][same]])
    return np.stack(np.divmod(np.unique(np.concatenate(pairs)), max(len(terms), 1)), axis=1)
