"""Related images stay on one side of --val-fraction."""

import json

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from precomp import DataError, UsageError
from precomp.sources.splits.image_names import group_name
from tests.building.readings import files, reading


def scene(seed, left=0):
    """A window on a wide picture, as a panning camera sees it."""
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 60, 3), np.uint8)
    wide = Image.fromarray(coarse).resize((320, 64), Image.Resampling.BICUBIC)
    return wide.crop((left, 0, left + 64, 64))


def sides(root, pictures, **options):
    """The side of each of the named pictures."""
    for name, picture in pictures.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name)
    values = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(pictures)],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [8, 8, 40, 40]} for n in range(len(pictures))
        ],
        "categories": [{"id": 1, "name": "part"}],
    }
    (root / "train.json").write_text(json.dumps(values))
    found = files(reading(root / "train.json", val_fraction=0.4, **options))
    return {name: side for side, names in found.items() for name in names}


def assert_grouped(root, make, groups=16, members=4, **options):
    """No group is on both sides, and none moves when the groups and their members grow."""
    side_of = {}
    for count, size in ((groups * 3 // 4, members - 1), (groups, members)):
        made = [(g, *make(g, n)) for n in range(size) for g in range(count)]
        found = sides(root, {name: picture for _, name, picture in made}, **options)
        assert all(side_of.setdefault(g, found[name]) == found[name] for g, name, _ in made)
    assert set(side_of.values()) == {"train", "val"}


@pytest.mark.parametrize(
    "name",
    [
        "clip{g}_frame_{n:04d}.png",
        "beach-{letter}_frame{n:05d}.png",
        "walk{g}_mp4-{n}_jpg.rf.{g}{n}ab.jpg",
        "video{g}_{n}.png",
        "seq{g}/img1/{n:06d}.png",
        "patient{g}/t{n}.png",
        "{letter}x/view{n}.png",
        "p{g}_{change}.png",
    ],
)
def test_names_alone_keep_a_group_together(tmp_path, name):
    changes = "orig", "flip", "aug_1", "rot90 - Copy (2)"

    def make(g, n):
        return name.format(g=g, n=n, letter=chr(97 + g), change=changes[n]), scene([g, n])

    assert_grouped(tmp_path, make)


@pytest.mark.parametrize("original", ["img_{g}", "{g}", "photo{letter}"])
@pytest.mark.parametrize(
    "copy",
    [
        "aug_{n}_{x}",
        "aug{n}_{x}",
        "flipped/rot90_{x}_v{n}",
        "{x}_{n}",
        "{x}_r{n}_c1",
        "{x} ({n})",
        "output/cats_original_{x}.png_{n}b1f0c2d-58e4-4a6b-9c3d-0a1b2c3d4e5f",
    ],
)
def test_copies_and_tiles_follow_their_original(tmp_path, original, copy):
    def make(g, n):
        x = original.format(g=g, letter=chr(97 + g))
        return f"{copy.format(x=x, n=n) if n else x}.png", scene([g, n])

    assert_grouped(tmp_path, make, members=3)


@pytest.mark.parametrize("stem", ["img", "download", "cat"])
def test_numbered_photos_are_split_beside_one_without_a_number(tmp_path, stem):
    pictures = {f"{stem}{f'_{n}' * bool(n)}.png": scene(n) for n in range(40)}
    assert sides(tmp_path, pictures) == sides(tmp_path, pictures, val_group="name")


@pytest.mark.parametrize("name", ["{g}x/{n:06d}.png", "{g:02d}{n:03d}.png", "cam{g}_{n}.jpg"])
def test_frames_are_known_by_their_neighbours(tmp_path, name):
    assert_grouped(tmp_path, lambda g, n: (name.format(g=g, n=n), scene(g, 3 * n)), members=20)


def test_copies_are_known_by_what_they_show(tmp_path):
    changes = [
        lambda image: image,
        lambda image: image,
        lambda image: image.resize((100, 80)),
        lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda image: image.transpose(Image.Transpose.ROTATE_90),
        lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    ]

    def make(g, n):
        return f"{chr(97 + n) * (n + 1)}{g}.{'jpg' if n > 1 else 'png'}", changes[n](scene(g))

    assert_grouped(tmp_path, make, members=6)


@pytest.mark.parametrize(
    "name", ["{n:012d}.jpg", "cats/{n}.png", "pizza_slice_{n}.png", "x ({n}).png"]
)
def test_unrelated_photos_each_go_by_their_own_name(tmp_path, name):
    pictures = {name.format(n=n): scene(n) for n in range(40)}
    assert sides(tmp_path, pictures) == sides(tmp_path, pictures, val_group="name")


@pytest.mark.parametrize("name", ["case{n}/image.png", "{n}f/image.png", "{n}f/0001.png"])
def test_images_of_one_name_are_split_by_their_folders(tmp_path, name):
    found = sides(tmp_path, {name.format(n=n): scene(n) for n in range(20)})
    assert set(found.values()) == {"train", "val"}


def test_shots_from_a_fixed_camera_are_split(tmp_path):
    pictures = {}
    for n in range(40):
        pictures[f"{n}.png"] = picture = scene(0)
        picture.paste(scene([1, n]).crop((0, 0, 14, 14)), (n * 17 % 50, n * 31 % 50))
    assert sides(tmp_path, pictures) == sides(tmp_path, pictures, val_group="name")


def test_one_clip_is_refused_until_its_runs_are_named(tmp_path):
    pictures = {f"{n:03d}.png": scene(0, 2 * n) for n in range(100)}
    with pytest.raises(DataError, match=r"frames of one clip.*--val-group"):
        sides(tmp_path, pictures)
    found = list(sides(tmp_path, pictures, val_group=r"^(\d\d)").items())
    assert len({(name[:2], side) for name, side in found}) == 10


@pytest.mark.parametrize("group", ["folder", r"^[^/]+", r"(\d+)x/"])
def test_the_option_names_the_groups(tmp_path, group):
    assert_grouped(tmp_path, lambda g, n: (f"{g}x/{g}{n}.png", scene([g, n])), val_group=group)


@pytest.mark.parametrize(("group", "message"), [("(", "none of these"), ("x", "nothing in 1.png")])
def test_a_wrong_pattern_is_refused(tmp_path, group, message):
    with pytest.raises(UsageError, match=message):
        sides(tmp_path, {"1.png": scene(0)}, val_group=group)


@pytest.mark.parametrize(
    "pair", [("aug_12.png", "aug_13.png"), ("road_patch_001.png", "road_patch_002.png")]
)
def test_a_number_that_is_all_that_names_a_photo_is_kept(pair):
    assert group_name(pair[0]) != group_name(pair[1])
