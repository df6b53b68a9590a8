import json

import numpy as np

from tests.datasets import (
    build,
    document,
    in_source,
    loader,
    manifest,
    person,
    picture,
    plain_batch,
    save,
)


def entry(flags):
    joints = [value for n, flag in enumerate(flags) for value in (30 + 4 * n, 20 + n, flag)]
    people = {
        "keypoint_annotations": {"human1": joints},
        "human_annotations": {"human1": [9, 9, 99, 80]},
    }
    return {"image_id": "0a", "url": ""} | people


def test_flags_and_joint_order_in_the_official_layout(tmp_path):
    for split in ("train", "validation"):
        folder = tmp_path / "data" / f"ai_challenger_keypoint_{split}_20170909"
        save(folder / f"keypoint_{split}_images_20170902" / "0a.jpg", picture(0))
        text = json.dumps([entry([1, 2, 3] + [1] * 11)])
        (folder / f"keypoint_{split}_annotations_20170909.json").write_text(text)
    out = build(tmp_path / "data", tmp_path / "out", "aic")
    assert loader(out).info["joints"][:5] == [
        "head_top",
        "neck",
        "right_shoulder",
        "right_elbow",
        "right_wrist",
    ]
    for split in ("train", "val"):
        batch = plain_batch(out, split)
        assert batch["keypoints"][0, 0, :6, 2].tolist() == [2, 2, 2, 1, 0, 2]
        np.testing.assert_allclose(in_source(batch)[0, 0, :3, 0], [78.5, 82.5, 30.5], atol=0.01)
        assert f"keypoint_{split}" in loader(out, split).source(0)["file"]


def test_a_flag_of_no_known_meaning_is_a_bad_annotation(tmp_path):
    save(tmp_path / "0a.jpg", picture(0))
    values = entry([1] * 14)
    values["keypoint_annotations"]["human2"] = [5, 5, 4] * 14
    (tmp_path / "a.json").write_text(json.dumps([values]))
    split = manifest(build(tmp_path, tmp_path / "out", "aic"))["splits"]["train"]
    assert split["bad_annotations"][0]["detail"].startswith("human2 of 0a in a.json")


def test_the_public_files_own_form_and_its_coco_form_hold_the_same_people(real, tmp_path):
    def people(source):
        whole = {"view.fit": "long", "size": "64x64"}
        out = build(
            real / "data" / "aic", tmp_path / source, source, recipe="cpm-mobile", set=whole
        )
        batch = plain_batch(out)
        rows = (in_source(batch) * (batch["keypoints"][..., 2:] > 0)).round(1)
        joints = np.concatenate([rows, batch["keypoints"][..., 2:] > 0], axis=-1)
        return {loader(out).source(n)["file"]: sorted(joints[n].tolist()) for n in range(3)}

    assert people("aic") == people("coco")


def test_the_download_of_pose_estimation_for_mobile_builds_without_a_warning(tmp_path, capsys):
    parts = "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
    names = ["top_head", "neck", *(f"{s}_{part}" for part in parts for s in ("left", "right"))]
    joints = [value for n in range(14) for value in (60 - 20 * (n % 2) * (n > 1), 10 + 5 * n, 2)]
    root = tmp_path / "ai_challenger"
    for seed, split in enumerate(("train", "valid")):
        save(root / split / "a.jpg", picture(seed))
        values = document() | {"annotations": [person(1, joints)]}
        values["images"][0]["file_name"] = f"ai_challenger/{split}/a.jpg"
        values["categories"] = [{"id": 1, "name": "human", "keypoints": names}]
        (root / f"ai_challenger_{split}.json").write_text(json.dumps(values))
    out = build(root, tmp_path / "out", "aic")
    assert "end of the path" not in capsys.readouterr().err
    assert loader(out).info["recipe"]["name"] == "cpm-mobile"
    # Its own loader takes the joints in this order.
    order = np.array([1, 2, 4, 6, 8, 3, 5, 7, 10, 12, 14, 9, 11, 13]) - 1
    for split in ("train", "val"):
        found = in_source(plain_batch(out, split))[0, 0]
        np.testing.assert_allclose(found, np.reshape(joints, (14, 3))[order, :2] + 0.5, atol=0.01)
