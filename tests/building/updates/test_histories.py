"""Any history of edits, updates and kills ends equal to a fresh build."""

import shutil

import pytest

from precomp.building.output.folder import Folder
from tests.building.tiny import SETTINGS, contents, spoil, stored
from tests.building.updates.editing import Source, unlisted

pytestmark = pytest.mark.usefixtures("small_shards")
SLOW = pytest.mark.slow
RECIPES = [
    {"recipe": "openpose"},
    {"recipe": "detect", "set": {"size": "32x32"}, "views": None},
    {"recipe": "topdown"},
    {"recipe": "yolov2", "set": SETTINGS | {"stride": 8}},
    {"recipe": "detect-pose", "set": {"size": "32x32"}, "views": None, "image": "packed"},
]


def edit(data):
    random = data.random
    for _ in range(random.integers(1, 4)):
        split = random.choice(["train", "train", "val"])
        image = data.pick(split)
        match random.integers(7):
            case 0 | 1:
                data.add(random.choice([1, 2, 7]), split, anywhere=True)
            case 2:
                data.remove(random.choice([1, 3, 9]), split)
            case 3:
                data.repaint(image, split)
            case 4:
                data.annotate(image)
            case 5:
                data.occlude(image)
            case 6 if split == "train" and image["id"] % 5 == 0:
                spoil(data.path(image))


def killed_states(data, out, monkeypatch, keep):
    """Update `out`, and return copies of what a kill before each `keep(step)` would have left.

    Files are published and removed one at a time, and each of those is a step.
    """
    copies, steps = [], iter(range(10**6))

    def stepping(method):
        def one_by_one(self, *given):
            *rest, paths = given
            for path in paths:
                if (rest or (out / path).exists()) and keep(next(steps)):
                    copy = out.with_name(f"{out.name}-{len(copies)}")
                    locks = shutil.ignore_patterns("locks")
                    copies.append(shutil.copytree(out, copy, ignore=locks))
                method(self, *rest, [path])

        return one_by_one

    with monkeypatch.context() as patch:
        for name in ("publish", "remove"):
            patch.setattr(Folder, name, stepping(getattr(Folder, name)))
        data.build(out)
    return copies


@pytest.mark.parametrize("seed", [pytest.param(n, marks=SLOW) if n > 1 else n for n in range(12)])
def test_random_edits_and_kills_end_equal_to_a_fresh_build(
    tmp_path, monkeypatch, check_fresh, seed
):
    options = RECIPES[seed % 5] | ({"format": "zarr"} if seed % 4 == 2 else {})
    data = Source(tmp_path / "data", train=12, val=5, seed=seed, **options)
    out = data.build(tmp_path / "out")
    for _ in range(5):
        edit(data)
        old = stored(out)
        moment = data.random.integers(40 if "format" not in options else 300)
        copies = killed_states(data, out, monkeypatch, moment.__eq__)
        check_fresh(data, out)
        for copy in copies:  # The next edits meet what the kill left.
            assert stored(copy) in (old, stored(out))
            shutil.rmtree(out)
            copy.rename(out)
    check_fresh(data, data.build(out))


@SLOW
@pytest.mark.parametrize(("format", "every"), [("wds", 1), ("zarr", 13)])
@pytest.mark.parametrize("change", ["grow", "shrink"])
def test_a_kill_at_any_step_leaves_a_whole_dataset_and_a_rerun_does_only_the_rest(
    tmp_path, monkeypatch, rendered, format, every, change
):
    data = Source(tmp_path / "data", train=12, val=8, format=format, views=1)
    old = stored(out := data.build(tmp_path / "out"))
    if change == "grow":
        data.add(5), data.occlude(data.pick("val"))
    else:
        del data.images["val"][4:]  # A whole shard goes, and none is written.
    rendered.clear()
    copies = killed_states(data, out, monkeypatch, lambda step: step % every == 0)
    tasks = {name for name, _ in rendered}
    new = [[old, stored(out)].index(stored(copy)) for copy in copies]
    assert (new, set(new)) == (sorted(new), {0, 1})
    for copy, switched in zip(copies, new, strict=True):
        done = tasks if switched else {p.stem for p in copy.glob(".precomp/pending/receipts/*")}
        rendered.clear()
        assert contents(data.build(copy)) == contents(out)
        assert ({name for name, _ in rendered}, unlisted(copy)) == (tasks - done, set())
