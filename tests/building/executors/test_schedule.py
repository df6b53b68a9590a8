"""`--part I/N`."""

import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from precomp import DataError, UsageError
from precomp.building import task
from precomp.building.output import lock, switch
from tests.building.tiny import FORMATS, TASKS, build, contents, spoil, stamps
from tests.datasets import document, loader, write


@pytest.mark.parametrize("format", FORMATS)
def test_the_last_part_to_end_makes_the_dataset_whole(
    src, clean, tmp_path, rendered, capsys, format
):
    build(src, tmp_path, format=format, part="2/3", quiet=False)
    printed = capsys.readouterr().out
    assert "part 2/3 takes 2 of 5 tasks" in printed
    assert printed.endswith("with 3 tasks left: 1,3\n")
    build(src, tmp_path, format=format, part=(3, 3))
    with pytest.raises(DataError, match="unfinished: 3 of 5 tasks"):
        loader(tmp_path)
    build(src, tmp_path, format=format, part="1/3")
    assert contents(tmp_path) == contents(clean[format])
    assert sorted(name for name, _ in rendered) == TASKS


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("overwrite", [False, True])
def test_parts_side_by_side_set_up_once_and_finish_once(
    src, clean, tmp_path, monkeypatch, rendered, format, overwrite
):
    """All five have files in their stages at once, and end together. Two more have no task."""
    if overwrite:
        build(src, tmp_path, format=format, image="packed")
    rendered.clear()
    together, written = threading.Barrier(5, timeout=30), []
    render, write_manifest = task._render, switch.write_manifest
    monkeypatch.setattr(task, "_render", lambda *given: (render(*given), together.wait())[0])
    monkeypatch.setattr(
        switch, "write_manifest", lambda *given: written.append(write_manifest(*given))
    )

    def run(number):
        build(src, tmp_path, format=format, part=(number, 7), overwrite=overwrite)

    with ThreadPoolExecutor(7) as pool:
        list(pool.map(run, range(1, 8)))
    assert contents(tmp_path) == contents(clean[format])
    assert len(written) == 1 + overwrite
    assert sorted(name for name, _ in rendered) == TASKS


def test_a_part_clears_only_its_own_tasks_stages(src, tmp_path):
    build(src, tmp_path, part="3/3")
    stages = [tmp_path / f".precomp/staging/{name}.0123" for name in TASKS[:2]]
    for stage in stages:
        stage.mkdir()
    build(src, tmp_path, part="1/3")
    assert [stage.exists() for stage in stages] == [False, True]


def test_a_build_begun_in_parts_can_go_on_in_others_or_in_one(src, clean, tmp_path, rendered):
    for part in ("1/4", "1/4", "2/2", None):
        build(src, tmp_path, part=part)
    assert contents(tmp_path) == contents(clean["wds"])
    assert sorted(name for name, _ in rendered) == TASKS


def test_a_part_with_overwrite_that_is_run_again_undoes_nothing(src, clean, tmp_path, capsys):
    out = shutil.copytree(clean["wds"], tmp_path / "out")
    before = stamps(out)
    build(src, out, part="1/2", overwrite=True)
    assert stamps(out) == before
    assert "replaces only a build from other settings" in capsys.readouterr().err


def test_a_deleted_shard_is_remade_by_the_part_that_owns_it(src, clean, tmp_path, capsys):
    out = shutil.copytree(clean["wds"], tmp_path / "out")
    (out / "train/view00-00001.tar").unlink()
    build(src, out, part="1/2", quiet=False)
    assert capsys.readouterr().out.endswith("with 1 task left: 2\n")
    assert contents(build(src, out, part="2/2")) == contents(clean["wds"])


def test_a_part_with_other_settings_is_told_what_differs(src, tmp_path):
    build(src, tmp_path, part="1/2")
    with pytest.raises(DataError, match="seed was 0 and is now 1"):
        build(src, tmp_path, part="2/2", seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": "1/2"}, "Part 1/2 is already being built"),
        ({"part": "2/3"}, "same settings, sources and N"),
        ({"part": "2/2", "seed": 1, "overwrite": True}, "same settings, sources and N"),
        ({}, "Another build is writing"),
    ],
)
def test_beside_a_running_part_only_its_fellows_may_run(
    src, clean, tmp_path, monkeypatch, options, message
):
    monkeypatch.setattr(lock, "_GRACE", 0)
    render = task._render

    def intrude(*given):
        monkeypatch.setattr(task, "_render", render)
        with pytest.raises(DataError, match=message):
            build(src, tmp_path, **options)
        build(src, tmp_path, part="2/2")
        return render(*given)

    monkeypatch.setattr(task, "_render", intrude)
    assert contents(build(src, tmp_path, part="1/2")) == contents(clean["wds"])


def test_bad_samples_count_across_parts_and_fixed_ones_are_taken_in(src, tmp_path, monkeypatch):
    """Each part has three, which is allowed. The plan probes only the odd images."""
    file, out = write(tmp_path / "data" / "a.json", document(24)), tmp_path / "out"
    images = [tmp_path / "data" / f"{n}.png" for n in range(2, 14, 2)]
    whole = {image: spoil(image) for image in images}
    render = task._render

    def meanwhile(*given):
        monkeypatch.setattr(task, "_render", render)
        build(file, out, part="2/2")
        return render(*given)

    monkeypatch.setattr(task, "_render", meanwhile)
    for part in ("1/2", "2/2"):
        with pytest.raises(DataError, match="at least 6 are bad"):
            build(file, out, part=part)
    assert not (out / "manifest.json").exists()
    for image, data in whole.items():
        image.write_bytes(data)
    build(file, out, part="1/2")
    assert not (out / "manifest.json").exists()
    assert loader(build(file, out, part="2/2")).num_samples == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": "0/8"}, "numbered from 1 to 8.*--array=1-8"),
        ({"part": (9, 8)}, "no part 9/8"),
        *(({"part": part}, "I from 1 to N") for part in ("3", "/8", "1/0", "-1/8", (1.0, 2), 3)),
        ({"executor": "slurm"}, "local, ray"),
        ({"executor": "local", "ray_address": "auto"}, "is for --executor ray"),
        ({"ray_address": ""}, "HOST:PORT"),
    ],
)
def test_a_wrong_schedule_is_refused(src, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        build(src, tmp_path, **options)


def test_without_ray_the_message_has_the_install_command(src, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match="pip install ray"):
        build(src, tmp_path, executor="ray")
