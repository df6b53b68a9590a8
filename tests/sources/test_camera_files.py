import pytest

from precomp.camera.rig import Camera, Drone, Rig
from precomp.errors import DataError
from precomp.sources.cameras.files import camera_names, read_rig

DRONE = "fx: 100\nfy: 110\npx: 40\npy: 30\nXCam: 2\nYCam: -1\nZCam: 50\n"
FRONT = (
    "# A comment.\nyaw: 5\npitch: 6.5\nroll: -7\n\nfx: 2e1\nfy: '21'\npx: 22\npy: 23\n"
    "XCam: 1.7  # metres\nYCam: -.5\nZCam: 1.4\nmodel: pinhole\n"
)
RIG = Rig(Drone(100, 110, 40, 30, 2, -1, 50), (Camera(20, 21, 22, 23, 1.7, -0.5, 1.4, 5, 6.5, -7),))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "drone.yaml").write_text(DRONE)
    (tmp_path / "front.yaml").write_text(FRONT)
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_number_reaches_its_field(folder, encoding):
    (folder / "front.yaml").write_text(FRONT, encoding, newline="\r\n")
    assert read_rig(folder, ["front"]) == (RIG, [])


def test_cameras_are_listed_in_the_order_of_cam2bev_and_read_in_the_order_given(folder):
    files = "roof.yaml", "right.yml", "Left.YAML", "rear.yaml", "boot.yaml", "._a.yaml", "a.png"
    for yaw, file in enumerate(files):
        (folder / file).write_text(FRONT.replace("yaw: 5", f"yaw: {yaw}"))
    assert camera_names(folder) == ["front", "rear", "Left", "right", "boot", "roof"]
    rig, _ = read_rig(folder, ["left", "roof", "right"])
    assert [camera.yaw for camera in rig.cameras] == [2, 0, 1]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("front", "yaw: 5", "", "has no yaw"),
        ("front", "1.7", "1,7", "XCam must be a number such as 1.5, not '1,7'"),
        ("front", "1.7", "[1.7]", "XCam must be a number"),
        ("front", "1.7", "", "XCam must be a number"),
        ("front", "6.5", "true", "pitch must be a number"),
        ("front", "6.5", "nan", "pitch must be a finite number"),
        ("front", "2e1", "0", "fx must be above 0"),
        ("front", "1.7", "1e9", "must be in metres"),
        ("front", "yaw: 5", "yaw: [5", "not valid YAML"),
        ("front", FRONT, "", "holds no"),
        ("drone", "ZCam: 50", "ZCam: -50", "ZCam must be above 0"),
        ("drone", "px: 40", "px: 1e6", "1 to 16384 pixels"),
        ("drone", "XCam: 2", "XCam: 28844", "must be in metres"),
    ],
)
def test_a_malformed_file_is_named_with_the_cause(folder, name, old, new, cause):
    path = folder / f"{name}.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DataError, match=cause) as caught:
        read_rig(folder, ["front"])
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("name", ["front", "drone"])
def test_a_missing_file_is_named(folder, name):
    (folder / f"{name}.yaml").unlink()
    with pytest.raises(DataError, match=f"{name}.yaml is missing"):
        read_rig(folder, ["front"])


def test_a_folder_without_cameras_is_named(folder):
    with pytest.raises(DataError, match=r"Cannot read the camera files in .*absent"):
        camera_names(folder / "absent")
    (folder / "front.yaml").unlink()
    with pytest.raises(DataError, match="has no camera file"):
        camera_names(folder)


def test_two_files_for_one_camera_are_refused(folder):
    (folder / "front.yml").write_text(FRONT)
    with pytest.raises(DataError, match=r"front\.yaml and .*front\.yml"):
        read_rig(folder, ["front"])


def test_only_a_yaw_that_cam2bev_misreads_gives_a_warning(folder):
    (folder / "rear.yaml").write_text(FRONT.replace("yaw: 5", "yaw: 190"))
    (folder / "right.yaml").write_text(FRONT.replace("yaw: 5", "yaw: 270"))
    _, (warning,) = read_rig(folder, ["rear", "right"])
    assert "right.yaml has a yaw of 270" in warning
    assert "Write it as -90" in warning
