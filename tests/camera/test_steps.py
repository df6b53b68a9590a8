import pickle

import msgspec
import numpy as np
import pytest
from PIL import Image

from precomp.camera.occlusion import occlude
from precomp.camera.projection import project
from precomp.camera.rig import Camera, Drone, Rig
from precomp.errors import UsageError
from precomp.sources.cameras.files import camera_names, read_rig
from tests.camera import slow

# At one pixel a metre, a camera in the middle of 60x20 pixels looks to the right.
AHEAD = Rig(Drone(50, 50, 30, 10, 0, 0, 50), (Camera(20, 20, 20, 15, 0, 0, 1.5, 0, 0, 0),))


def rgb(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


@pytest.mark.parametrize("street", ["small", "full", "front_only"])
def test_both_steps_equal_the_output_of_cam2bev(real, street):
    folder = real / "reference" / "cam2bev" / street
    names = camera_names(folder / "input")
    rig, warnings = read_rig(folder / "input", names)
    label, *images = (rgb(folder / "input" / f"{name}.png") for name in ["bev", *names])
    np.testing.assert_array_equal(occlude(rig, label), rgb(folder / "occlusion" / "bev.png"))
    np.testing.assert_array_equal(project(rig, images), rgb(folder / "ipm" / "front.png"))
    assert not warnings


@pytest.mark.parametrize("seed", range(16))
def test_occlusion_equals_a_plain_walk_along_each_ray(seed):
    rng = np.random.default_rng(seed)
    rig = slow.random_rig(rng)
    for size in rig.drone.size, (37, 45):
        label = slow.random_label(rng, size, noisy=seed % 2)
        before = label.copy()
        np.testing.assert_array_equal(occlude(rig, label), slow.occlude(rig, before))
        np.testing.assert_array_equal(label, before)


@pytest.mark.parametrize("seed", range(12))
def test_projection_equals_a_plain_projection_of_each_pixel(seed):
    rng = np.random.default_rng(seed)
    rig = slow.random_rig(rng)
    for _ in range(2):  # The same rig gets images of other sizes.
        shapes = [(rng.integers(35, 50), rng.integers(50, 70), 3) for _ in rig.cameras]
        images = [rng.integers(256, size=shape, dtype=np.uint8) for shape in shapes]
        images = [(image * (rng.random(image.shape) < 0.5))[:, ::-1] for image in images]
        expected = slow.project(rig, images)
        assert expected.any()
        # OpenCV 5 works in float32, which now and then picks the neighbouring pixel.
        assert (project(rig, images) != expected).any(axis=2).sum() <= 1


def test_a_car_hides_cars_and_road_but_not_vegetation_or_a_truck():
    label = np.full((20, 60, 3), slow.ROAD, np.uint8)
    label[9:12, 28:32] = 1, 2, 3
    for x, colour in {36: slow.CAR, 40: slow.CAR, 44: slow.VEGETATION, 48: slow.TRUCK}.items():
        label[:, x] = colour
    label[:, 52] = slow.VEGETATION
    expected = np.full((60, 3), slow.HIDDEN)
    expected[32:36] = slow.ROAD
    expected[[28, 29, 30, 31, 36]] = slow.CAR
    expected[44], expected[48] = slow.VEGETATION, slow.TRUCK
    seen = occlude(AHEAD, label)
    np.testing.assert_array_equal(seen[10], expected)
    assert (seen[:, 48] == slow.TRUCK).all()


def test_a_used_rig_stays_small_and_survives_pickle_and_json():
    occlude(AHEAD, np.zeros((20, 60, 3), np.uint8))
    project(AHEAD, [np.zeros((30, 40, 3), np.uint8)])
    pickled, text = pickle.dumps(AHEAD), msgspec.json.encode(AHEAD)
    assert len(pickled) < 500
    assert {pickle.loads(pickled), msgspec.json.decode(text, type=Rig)} == {AHEAD}
    with pytest.raises(msgspec.ValidationError, match="ZCam must be above 0"):
        msgspec.json.decode(text.replace(b"1.5", b"0"), type=Rig)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((4, 4), "u1"), ((4, 4, 4), "u1"), ((0, 4, 3), "u1"), ((4, 4, 3), "f4")]
)
def test_images_that_are_not_rgb_bytes_are_refused(shape, dtype):
    with pytest.raises(UsageError, match="label must be uint8"):
        occlude(AHEAD, np.zeros(shape, dtype))
    with pytest.raises(UsageError, match="camera 0 must be uint8"):
        project(AHEAD, [np.zeros(shape, dtype)])


def test_a_projection_needs_an_image_for_each_camera():
    with pytest.raises(UsageError, match="got 2 images"):
        project(AHEAD, [np.zeros((4, 4, 3), np.uint8)] * 2)
