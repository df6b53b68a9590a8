"""The joints.mat of LSP and LSPET."""

import numpy as np
import pytest
from scipy.io import savemat

from precomp import DataError
from precomp.skeletons.known import SKELETONS
from tests.building.readings import files, listed, reading
from tests.datasets import document

POINTS = np.arange(1, 29).reshape(14, 2)
FLAGS = np.arange(14) % 2


def lay_out(root, count, axes, names=None):
    people = np.tile(np.column_stack([POINTS, FLAGS]), (count, 1, 1)).astype(float)
    people[:, 0, 0] += np.arange(count)
    (root / "images").mkdir(parents=True)
    savemat(root / "joints.mat", {"joints": people.transpose(axes)}, do_compression=True)
    for name in names or (f"im{n + 1:04}.jpg" for n in range(count)):
        (root / "images" / name).touch()
    return root


def test_lsp_marks_hidden_joints_and_tests_on_its_second_thousand(tmp_path):
    found = reading(lay_out(tmp_path, 2000, (2, 1, 0)), source="lsp")
    assert {name: own[0] for name, own in files(found).items()} == {
        "train": "images/im0001.jpg",
        "test": "images/im1001.jpg",
    }
    (person,) = found.splits["train"].records[0].people
    np.testing.assert_array_equal(person, np.column_stack([POINTS - 0.5, 2 - FLAGS]))
    assert found.splits["test"].records[0].people[0, 0, 0] == 1000.5
    assert found.targets.setup.skeleton.flip_pairs == SKELETONS["lsp"].flip_pairs


@pytest.mark.parametrize("count", [3, 14])
def test_lspet_marks_labelled_joints(tmp_path, count):
    found = reading(lay_out(tmp_path, count, (1, 2, 0)), source="lsp")
    (person,) = found.splits["train"].records[0].people
    np.testing.assert_array_equal(
        person, np.column_stack([POINTS - 0.5, 2 * FLAGS]) * FLAGS[:, None]
    )


def test_a_missing_image_shifts_no_labels(tmp_path):
    found = reading(lay_out(tmp_path, 3, (2, 1, 0), ["im0001.jpg", "im0003.jpg"]), source="lsp")
    assert [record.people[0, 0, 0] for record in found.splits["train"].records] == [0.5, 2.5]


def test_another_matrix_or_a_cut_file_is_refused(tmp_path):
    file = lay_out(tmp_path, 3, (0, 1, 2)) / "joints.mat"
    for data in (file.read_bytes()[:150], b""):
        file.write_bytes(data)
        with pytest.raises(DataError, match=r"joints\.mat cannot be read"):
            reading(tmp_path, source="lsp")
    savemat(file, {"RELEASE": np.zeros(3)})
    with pytest.raises(DataError, match="no matrix `joints`"):
        reading(tmp_path, source="lsp")


def test_one_of_several_sources_may_have_another_format(tmp_path):
    values = document()
    values["categories"][0]["keypoints"] = ["Neck", "R_Ankle", "L_Ankle", "nose", "chin"]
    coco = listed(tmp_path / "coco/train.json", values)
    found = reading(coco, lay_out(tmp_path / "lsp", 1, (2, 1, 0)), recipe="topdown")
    assert len(found.targets.setup.skeleton.joints) == 16
    assert found.splits["train"].records[1].people[0, :4, 0].tolist() == [24.5, 0.5, 10.5, 0]
