import os
import platform
import re
import subprocess
import sys

import numba
import numpy as np
import pytest

from precomp.images.packed import pack
from precomp.kernels import crop_pixels as pixels


@pytest.mark.parametrize("past_line", [0, 4, 16, 48])
@pytest.mark.parametrize("width", [4, 12, 16, 48, 60, 64, 68, 80, 128, 132, 368])
def test_each_kind_of_pixels_is_cropped_and_flipped_at_every_width(width, past_line):
    canvas = width + 12, 16
    image = np.random.default_rng(width).integers(0, 256, (3, *canvas[::-1]), np.uint8)
    crops = np.array([(x, y, flip) for x in (0, 4, 12) for y in (0, 8) for flip in (0, 1)])

    def at(array):
        return np.full(len(crops), array.ctypes.data)

    def check(fill, whole):
        memory = np.zeros((len(crops) + 1) * 24 * width + 64, np.uint8)
        start = (past_line - memory.ctypes.data) % 64
        out = memory[start : start - 64].reshape(-1, 3, 8, width)
        fill(out[:-1])
        for found, (x, y, flip) in zip(out, crops, strict=False):
            expected = whole[:, y : y + 8, x : x + width]
            np.testing.assert_array_equal(found, expected[..., ::-1] if flip else expected)
        assert memory.sum() == out[:-1].sum()

    check(lambda out: pixels.crop_planes(at(image), canvas, crops, np.arange(3), False, out), image)

    words = np.dstack([*image, image[0]]).copy().view(np.uint32)[..., 0].copy()
    check(lambda out: list(map(pixels.crop_decoded, [words] * len(out), crops, out)), image)

    base, step, pairs = pack(image)
    index = np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(image.shape[1:])
    whole = base.repeat(4, 1).repeat(4, 2) + index * step.repeat(4, 1).repeat(4, 2)
    check(lambda out: pixels.crop_packed(at(base), at(step), at(pairs), canvas, crops, out), whole)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 code")
def test_no_pixels_are_written_by_an_ordinary_store():
    """Among writes past the caches, one such store a row makes a kernel several times as slow."""
    out, at, crops = np.empty((0, 3, 4, 4), np.uint8), np.empty(0, int), np.zeros((1, 3), int)
    for function, arguments in (
        (pixels.crop_packed, (at, at, at, (4, 4), crops, out)),
        (pixels.crop_decoded, (np.zeros((4, 4), np.uint32), crops[0], np.empty((3, 4, 4), "u1"))),
    ):
        fresh = numba.njit(function.py_func)
        fresh(*arguments)
        (code,) = fresh.inspect_asm().values()
        body = code.partition(".Lfunc_end0")[0]
        stores = re.findall(r"\t(\w+)\t%[xyz]mm\d+, -?\d*\(%(?!rsp|rbp)", body)
        assert stores
        assert [name for name in stores if "movnt" not in name] == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 code")
@pytest.mark.slow
def test_the_same_holds_on_the_plainest_cpu(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "ordinary_store or 368"]
    done = subprocess.run(command, env=os.environ | plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
