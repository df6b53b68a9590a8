from functools import cache

import numpy as np
import pytest

from precomp import Evaluator, Preprocessor, UsageError
from precomp.evaluation import passes
from precomp.metrics.outputs import Window
from precomp.targets.finished.detections import Detections
from precomp.targets.finished.merging import merged
from tests.datasets import build, loader
from tests.evaluation.shapes import shapes_dataset
from tests.metrics.scoring import evaluated

SIZES = [(300, 210), (64, 64), (150, 40), (70, 130)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Images of up to 24 windows, with overlapping objects of up to twice a window's size."""
    root = tmp_path_factory.mktemp("large")
    shapes_dataset(root / "data", SIZES, objects=14, reach=(3, 60), crowds=False)

    @cache
    def built(recipe):
        settings = {"size": "64x64", "crop.fit": "none"}
        return build(
            root / "data", root / recipe, recipe=recipe, views=None, image="raw", set=settings
        )

    return built


@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        ("detect", ["map"]),
        ("instances", ["map", "mask_map"]),
        ("detect-pose", ["map", "oks_ap"]),
        ("segmentation", ["miou"]),
    ],
)
def test_perfect_outputs_for_each_window_score_one(large, recipe, keys):
    metrics = evaluated(large(recipe), batch_size=7, sigmas=0.05).compute()
    assert [metrics[key] for key in keys] == pytest.approx([1] * len(keys))


def test_windows_are_merged_across_ranks_and_each_must_come_once(large, monkeypatch):
    ranks = [loader(large("instances"), "val", 3, rank=n, world_size=2, size=96) for n in range(2)]
    evaluators = list(map(Evaluator, ranks))
    for batches, evaluator in zip(ranks, evaluators, strict=True):
        for batch in batches:
            evaluator.update(batch, batch)
    gathered = evaluators[1]._own + evaluators[0]._own
    monkeypatch.setattr(passes, "_gathered", lambda *_: gathered)
    assert evaluators[0].compute()["mask_map"] == pytest.approx(1)
    gathered[1] = gathered[0]
    with pytest.raises(UsageError, match="more than once"):
        evaluators[1].compute()
    gathered.pop()
    with pytest.raises(UsageError, match=r"incomplete: \d+ of \d+ windows"):
        evaluators[1].compute()


def test_training_windows_are_refused(large):
    crop = {"flip_horizontal": 0, "mosaic": 0}
    batches = loader(large("detect"), "val", augment=True, crop=crop)
    batch = next(iter(batches))
    with pytest.raises(UsageError, match="not those of evaluation"):
        Evaluator(batches).update(batch, batch)


@pytest.mark.parametrize("recipe", ["instances", "segmentation"])
def test_the_preprocessor_cuts_as_the_loader_does_and_merges_the_results(large, recipe):
    shards = large(recipe)
    preprocessor, theirs = Preprocessor(shards), next(iter(loader(shards, "val")))
    files = [shards.parent / "data" / "val" / f"{n}.png" for n in range(1, 5)]
    ours = preprocessor(map(preprocessor.read, files))
    for key in ("image", "to_source", "index"):
        np.testing.assert_array_equal(ours[key], theirs[key])

    found = preprocessor.decode(ours, theirs)[0]
    whole = next(iter(loader(shards, "val", 1, size=SIZES[0])))
    uncut = Preprocessor(shards, size=SIZES[0])
    (expected,) = uncut.decode(uncut([uncut.read(files[0])]), whole)
    for key, values in expected.items():
        assert sorted(map(bytes, found[key][:, None])) == sorted(map(bytes, values[:, None]))
    with pytest.raises(UsageError, match="takes the whole batch"):
        preprocessor.decode(
            {key: rows[:4] for key, rows in ours.items()}, {k: v[:4] for k, v in theirs.items()}
        )


def test_the_window_that_shows_an_object_whole_gives_its_box():
    left = Window(0, (180, 100), (0, 0, 100, 100), (0, 0, 90, 100))
    right = Window(1, (180, 100), (80, 0, 180, 100), (90, 0, 180, 100))
    whole, piece = [85, 10, 130, 30, 0.6, 0], [86, 9, 100, 32, 0.8, 0]
    stray, other_class = [95, 60, 100, 70, 0.9, 0], [75, 10, 99, 30, 0.3, 1]
    parts = [Detections(np.array(rows)) for rows in ([piece, stray, other_class], [whole])]
    assert merged(parts, [left, right]).boxes.tolist() == [[*whole[:4], 0.8, 0], other_class]
