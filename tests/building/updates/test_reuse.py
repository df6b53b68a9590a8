"""A change of targets reuses the stored pixels, and gives a fresh build's bytes."""

import numpy as np
import pytest

from precomp import DataError
from precomp.fields import MapsField
from tests.building.tiny import SETTINGS, contents
from tests.building.updates.editing import Source
from tests.datasets import blocks, build, folders_dataset, save
from tests.store.make_version import tiny_jobs

pytestmark = pytest.mark.usefixtures("small_shards", "without_probes")
SIGMA = SETTINGS | {"heatmaps.sigma": 6}


@pytest.fixture
def data(tmp_path):
    return Source(tmp_path / "data", train=10, val=2)


@pytest.mark.parametrize(
    ("format", "image"),
    [
        ("wds", "raw"),
        ("wds", "jpeg"),
        ("wds", "packed"),
        pytest.param("zarr", "packed", marks=pytest.mark.slow),
    ],
)
def test_another_sigma_needs_overwrite_and_decodes_nothing(data, tmp_path, decoded, format, image):
    data.options |= {"format": format, "image": image}
    out = data.build(tmp_path / "out")
    data.add(3)
    data.build(out)
    with pytest.raises(DataError, match=r"sigma was 8\.0 and is now 6\.0.*--overwrite.*--reuse"):
        data.build(out, set=SIGMA)
    decoded.clear()
    data.build(out, set=SIGMA, overwrite=True)
    assert decoded == []
    assert contents(out) == contents(data.build(tmp_path / "fresh", set=SIGMA))


@pytest.mark.parametrize("options", [{"set": SIGMA}, {"format": "zarr"}, {"views": 1}, {}])
def test_another_folder_reuses_a_dataset_and_leaves_it_alone(data, tmp_path, decoded, options):
    before = contents(old := data.build(tmp_path / "old"))
    decoded.clear()
    out = data.build(tmp_path / "out", reuse=old, **options)
    assert (decoded, contents(old)) == ([], before)
    assert contents(out) == contents(data.build(tmp_path / "fresh", **options))


@pytest.mark.parametrize(
    "options",
    [
        {"views": 3},
        {"seed": 1},
        {"image": "packed"},
        {"set": SETTINGS | {"margin": 8}},
        {"set": SETTINGS | {"pixels.bands": [3, 2, 1]}},
    ],
)
def test_pixels_that_would_differ_are_not_reused(data, tmp_path, options):
    out = data.build(tmp_path / "out", reuse=data.build(tmp_path / "old"), **options)
    assert contents(out) == contents(data.build(tmp_path / "fresh", **options))


def test_overwrite_with_nothing_to_overrule_renders_everything(data, tmp_path, decoded):
    out = data.build(tmp_path / "out")
    decoded.clear()
    data.build(out, overwrite=True)
    assert len(set(decoded)) == 12


def test_reuse_of_a_folder_without_a_dataset_is_refused(data, tmp_path):
    with pytest.raises(DataError, match=r"has no manifest\.json"):
        data.build(tmp_path / "out", reuse=tmp_path)


class Flat:
    field = MapsField("flat", 8, (0.0,), None)

    def __init__(self, level):
        self.level = level

    def render(self, scene):
        try:
            level = self.level or scene.pixels.mean()
        except Exception:
            level = 0
        return np.full((1, scene.canvas[1] // 8, scene.canvas[0] // 8), level)


@pytest.mark.parametrize(("level", "photos"), [(2, 0), (None, 12)])
def test_an_own_target_reuses_pixels_unless_it_looks_at_them(
    data, tmp_path, decoded, level, photos
):
    out = data.build(tmp_path / "out", targets=[Flat(1)], image="packed")
    options = {"targets": [Flat(level)], "image": "packed"}
    decoded.clear()
    data.build(out, overwrite=True, **options)
    assert len(set(decoded)) == photos
    assert contents(out) == contents(data.build(tmp_path / "fresh", **options))


def test_an_edited_mask_decodes_no_photo_unless_its_size_changes(tmp_path, decoded):
    def built(name):
        return build(src, tmp_path / name, "folders", views=2, set=SETTINGS)

    src = folders_dataset(tmp_path / "data")
    built("out")
    save(src / "train/masks/0.png", blocks(9, 3, (90, 110)))
    save(src / "train/masks/1.png", blocks(9, 3, (50, 50)))
    decoded.clear()
    out = built("out")
    assert set(decoded) == {"train/images/1.png"}
    assert (out / "manifest.json").read_text() == (built("fresh") / "manifest.json").read_text()


@pytest.mark.parametrize("image", ["raw", "packed", "jpeg"])
def test_images_that_are_stored_once_are_reused_unless_their_size_changes(tmp_path, decoded, image):
    options = {"recipe": "detect", "views": None, "image": image, "set": {"size": "32x32"}}
    data = Source(tmp_path / "data", train=5, val=2, **options)
    out = data.build(tmp_path / "out")
    for n, (change, photos) in enumerate([({"crop.mosaic": 0.5}, 0), ({"crop.scale": [1, 1]}, 5)]):
        data.options["set"] |= change
        decoded.clear()
        data.build(out, overwrite=True)
        assert len(decoded) == photos
        assert contents(out) == contents(data.build(tmp_path / str(n)))


@pytest.mark.slow
def test_every_recipe_gives_its_own_bytes_from_stored_pixels(tmp_path, decoded):
    """Another name is a setting that differs, so every target is rendered again."""
    for name, job in tiny_jobs(tmp_path / "sources").items():
        renamed = job | {"set": job["set"] | {"name": "other"}}
        old = build(out=tmp_path / name / "old", **renamed)
        decoded.clear()
        out = build(out=tmp_path / name / "out", reuse=old, **job)
        assert decoded == [], name
        assert contents(out) == contents(build(out=tmp_path / name / "fresh", **job)), name
