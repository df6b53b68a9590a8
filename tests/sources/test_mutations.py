"""Whatever happens to an annotation file, the result is a build or a clear error."""

import itertools
import re

import h5py
import numpy as np
import pytest

from precomp import PrecompError
from tests.datasets import build, manifest, picture, plain_batch, save
from tests.sources.formats import test_mpii
from tests.sources.forms import FORMS, lay_out

TINY = {"size": "32x32", "eval.size": "32x32"}
ODD = [
    "",
    "null",
    "[]",
    "{}",
    "-1",
    "0",
    "1e999",
    "nan",
    '"x"',
    "9" * 30,
    "2.5",
    "[[1]]",
    "\0",
    "<",
    ",",
]


def outcome(root, source, **options):
    try:
        out = build(root / "data", root / "out", source, overwrite=True, set=TINY, **options)
    except PrecompError:
        return "error"
    batch = plain_batch(out, list(manifest(out)["splits"])[-1])
    assert all(np.isfinite(value).all() for value in batch.values())
    return "built"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_a_mutated_file_builds_or_gives_a_clear_error(tmp_path, form):
    source, options, file = lay_out(tmp_path / "data", form)
    text, random, outcomes = file.read_text(), np.random.default_rng(0), set()
    spans = [found.span() for found in re.finditer(r'"[^"]*"|[\w./-]+', text)]
    spans += [found.span() for found in re.finditer(r"\[[^][]*\]", text)] * 3
    for n in range(min(50, 6 * len(spans))):
        start, end = spans[random.integers(len(spans))]
        odd = ODD[random.integers(len(ODD))].encode()
        if n % 5 == 0:  # Any byte, and half of the time a cut.
            odd, end = random.bytes(1), end if n % 2 else len(text)
        file.write_bytes(text[:start].encode() + odd + text[end:].encode())
        outcomes.add(outcome(tmp_path, source, **options))
    assert outcomes == {"built", "error"}


def test_a_mutated_h5_builds_or_gives_a_clear_error(tmp_path):
    file, outcomes = save(tmp_path / "data" / "a.jpg", picture(0)).with_name("val.h5"), set()
    arrays = [
        *(np.full(shape, 9.0) for shape in ((), (0,), (1,), (2,), (1, 2), (1, 16), (1, 16, 3))),
        *(np.full((1, 16, 2), value) for value in (np.nan, 1e300, b"x", 1j)),
        *([np.inf], [b"\xff"], [[-1, 1e300]], [[b"x", b"y"]], "text", h5py.Empty("f8")),
        h5py.SoftLink("/"),
        h5py.SoftLink("/nowhere"),
    ]
    for key, array in itertools.product(("imgname", "center", "scale", "part", "visible"), arrays):
        test_mpii.write_h5(file)
        with h5py.File(file, "a") as opened:
            del opened[key]
            opened[key] = array
        outcomes.add(outcome(tmp_path, "mpii"))
    test_mpii.write_h5(file)
    whole = file.read_bytes()
    for end in np.random.default_rng(0).integers(len(whole), size=20):
        file.write_bytes(whole[:end])
        assert outcome(tmp_path, "mpii") == "error"
    assert outcomes == {"built", "error"}
