import pytest
import torch

from experiments.accuracy.__main__ import run_all
from experiments.accuracy.arms import ARMS
from experiments.accuracy.results import Run, read_results, report, verdict
from tests.datasets import loader


def test_a_run_trains_scores_and_is_not_repeated(source, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)  # It takes minutes.
    runs = [Run("fresh", images=32, epochs=2, seed=0)]
    (result,) = run_all(runs, source, tmp_path)
    assert result.loss > 0
    assert f"| `fresh` | {result.pck:.1f} |" in report([result])
    assert run_all(runs, source, tmp_path) == read_results(tmp_path / "results.jsonl") == [result]


@pytest.mark.parametrize(
    ("name", "views", "plain"),
    [
        ("crop-and-flip", 1, True),
        ("1-augmented", 1, False),
        ("4-views", 4, True),
        ("fresh", 6, False),
    ],
)
def test_each_arm_shows_the_views_that_it_claims(source, tmp_path, name, views, plain):
    arm, shown = ARMS[name], []
    with loader(arm.build(source, tmp_path, 1, 6, seed=1), augment=False) as batches:
        for epoch in [0, *(arm.loader_epoch(n, 6, seed=1) for n in range(6))]:
            batches.set_epoch(epoch)
            shown.append(next(iter(batches))["to_source"].tobytes())
    assert (len(set(shown[1:])), shown[0] in shown[1:]) == (views, plain)


@pytest.mark.parametrize(
    ("crop", "default", "words"),
    [(47.5, 50, "inconclusive"), (46, 49.5, "is within"), (46, 48.5, "is not within")],
)
def test_the_verdict_needs_arms_that_differ(crop, default, words):
    assert words in verdict({"crop-and-flip": [crop], "default": [default], "fresh": [49, 51]})
