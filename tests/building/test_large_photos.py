"""Training views come from photos decoded at a half, a quarter or an eighth of their size."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from precomp import geometry
from precomp.photos import BadSample, stored_photo
from precomp.recipes import load_recipe
from tests.datasets import build, document, loader, person

WIDTH, HEIGHT = 1001, 801
UNDO = {6: 8, 8: 6}


def waves(x, y):
    """A slip of one source pixel changes them by up to three grey levels."""
    return 128 + 100 * np.sin(np.stack([x, y, (x + y) / 2]) / 33)


def save_waves(file, orientation=1):
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    image = Image.fromarray(waves(x, y).round().astype(np.uint8).transpose(1, 2, 0))
    image.getexif()[ExifTags.Base.Orientation] = UNDO.get(orientation, orientation)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image).save(file, quality=98, exif=exif if orientation > 1 else b"")
    return file


@pytest.mark.parametrize(
    ("name", "orientation"),
    [*(("a.jpg", n) for n in range(1, 9)), ("a.png", 1), ("a.png", 7), ("a.tif", 6)],
)
def test_pixels_lie_where_to_source_says(tmp_path, name, orientation):
    save_waves(tmp_path / name, orientation)
    values = document() | {"annotations": [person(1, [500, 400, 2] * 5)]}
    values["images"] = [{"id": 1, "file_name": name, "width": WIDTH, "height": HEIGHT}]
    (tmp_path / "train.json").write_text(json.dumps(values))
    settings = {"size": "64x48", "margin": 16}
    out = build(tmp_path / "train.json", tmp_path / "out", views=3, image="raw", set=settings)
    with loader(out) as views:
        for _ in range(3):
            (batch,) = views
            rows, columns = np.mgrid[:48, :64] + 0.5
            x, y = np.tensordot(batch["to_source"][0], [columns, rows, np.ones_like(rows)], 1)
            inside = (x > 30) & (x < WIDTH - 30) & (y > 30) & (y < HEIGHT - 30)
            assert inside.mean() > 0.5
            # Filters lower the waves. A shift would add to each a part of its slope.
            found = batch["image"][0][:2, inside] - 128.0
            for channel, place in zip(found, (x[inside] / 33, y[inside] / 33), strict=True):
                parts = np.stack([np.sin(place), np.cos(place)], axis=1)
                height, slope = np.linalg.lstsq(parts, channel)[0]
                assert 95 < height < 101
                assert abs(33 * slope / height) < 0.5


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize(("scale", "factor"), [(3, 1), (0.5, 1), (0.49, 2), (0.2, 4), (0.01, 8)])
def test_it_keeps_more_pixels_than_are_seen(tmp_path, name, scale, factor):
    file = str(save_waves(tmp_path / name))
    photo, _ = stored_photo(name, file, lambda size: scale)
    assert (photo.size, photo.reduction) == ((WIDTH, HEIGHT), factor)
    expected = np.asarray(Image.open(file).reduce(factor))
    assert photo.pixels.shape == expected.shape
    assert abs(photo.pixels.astype(int) - expected).mean() < 1.5


def test_a_cut_file_is_still_noticed(tmp_path):
    file = save_waves(tmp_path / "a.jpg")
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(BadSample, match=r"a\.jpg cannot be decoded"):
        stored_photo("a.jpg", str(file), lambda size: 0.01)


@pytest.mark.parametrize("name", ["openpose", "hourglass", "topdown", "segmentation", "yolov2"])
def test_no_view_is_larger_than_the_bound(name):
    recipe, random = load_recipe(name), np.random.default_rng(0)
    output, canvas, shares = (192, 256), (224, 288), []
    for _ in range(300):
        image = tuple(random.integers(20, 5000, 2).tolist())
        boxes = [tuple(random.uniform(1, 900, 4)) for _ in range(2)]
        draw = geometry.draw_view(recipe.view, random.random(8).tolist(), plain=False)
        if recipe.person:
            matrix = geometry.person_view(boxes[1], recipe.person.padding, output, canvas, draw)
        else:
            matrix = geometry.window_view(image, output, canvas, recipe.view.fit, (), draw)
        bound = geometry.largest_scale(recipe, image, output, canvas, boxes)
        shares.append(np.linalg.norm(matrix[:2, :2], 2) / bound)
    assert 0.9 < max(shares) < 1 + 1e-9
