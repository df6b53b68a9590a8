"""The manual's kind of field and its target work from the build to the score."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import precomp
from precomp.reports.pictures.preview import choose_samples, preview_png
from precomp.store.manifest import read_manifest
from tests.datasets import SMALL, document, loader, person, snippets, write

(CODE,) = (code for code in snippets("docs/own-targets.md") if "@register" in code)


def write_people(folder):
    """Image n has n people, whose joints lie well inside it."""
    random = np.random.default_rng(0)
    for split, count in (("train", 6), ("val", 3)):
        values = document(count) | {"annotations": []}
        for image in range(1, count + 1):
            for _ in range(image):
                joints = np.column_stack([random.uniform(20, 70, (5, 2)), [2] * 5])
                values["annotations"].append(person(image, joints.ravel().tolist()))
        write(folder / "annotations" / f"person_keypoints_{split}.json", values, folder / split)


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("counting"), {"__name__": "mylab"}
    write_people(folder / "data" / "coco")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(CODE.replace("targets=", f"views=2, workers=1, set={SMALL}, targets="), names)
    return folder / "counting", names["Density"]()


def test_it_equals_a_fresh_render_of_the_cropped_and_flipped_keypoints(counting):
    batches, flips = loader(counting[0]), set()
    for batch in (batch for _ in range(4) for batch in batches):
        expected = np.zeros((6, 8, 10))
        for row, people in enumerate(batch["keypoints"]):
            for x, y, v in people.reshape(-1, 3):
                if v and 0 <= x < 80 and 0 <= y < 64:
                    expected[row, int(y // 8), int(x // 8)] += 0.2
        assert expected.sum() > 5
        np.testing.assert_allclose(batch["density"], expected, atol=1e-5)
        flips.update(batch["flipped"].tolist())
    assert flips == {False, True}


def test_flip_back_undoes_the_loaders_mirror(counting):
    root = counting[0]
    ((plain, mirrored, *_),) = choose_samples(root, read_manifest(root), sample=5)
    assert not np.array_equal(plain.sample["density"], mirrored.sample["density"])
    for wrap in (np.asarray, torch.from_numpy):
        back = precomp.flip_back({"density": wrap(mirrored.sample["density"][None])}, plain.info)
        np.testing.assert_array_equal(back["density"][0], plain.sample["density"])


def test_it_is_drawn_as_a_target_as_a_prediction_and_in_the_preview(counting):
    root, batches = counting[0], loader(counting[0], "val", fields="density")
    (batch,) = batches
    empty = np.zeros_like(batch["density"])

    def drawn(target, output):
        return precomp.draw(batch | {"density": target}, batches.info, {"density": output}, size=96)

    both = drawn(batch["density"], batch["density"])
    assert not np.array_equal(both, drawn(empty, batch["density"]))
    assert not np.array_equal(both, drawn(batch["density"], empty))
    manifest = read_manifest(root)
    assert preview_png(manifest, choose_samples(root, manifest)).startswith(b"\x89PNG")


@pytest.mark.parametrize(("factor", "error"), [(1, 0), (2, 2)])
def test_it_is_scored_against_the_sources_labels(counting, factor, error):
    batches = loader(counting[0], "val", batch_size=2)
    evaluator = precomp.Evaluator(batches, targets=[counting[1]])
    for batch in batches:
        evaluator.update(batch, {"density": factor * batch["density"]})
    assert evaluator.compute() == {"count_error": pytest.approx(error, abs=1e-5)}


@pytest.mark.slow
def test_a_kind_from_a_script_reaches_the_workers_and_the_command(tmp_path):
    write_people(tmp_path / "data" / "coco")
    code = CODE.replace("targets=", f"views=1, workers=2, set={SMALL}, targets=")
    (tmp_path / "script.py").write_text(f"{code}\nfrom precomp_cli.main import main\nmain()")
    command = [sys.executable, "script.py", "verify", "counting"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
