import numpy as np
import pytest
import torch

from precomp import UsageError, normalize, one_hot

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 3, 4, 8), np.uint8)
both = pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])


@both
def test_normalize_is_imagenets_by_default_in_either_layout(wrap):
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    result, expected = normalize(wrap(IMAGES)), (IMAGES / 255 - mean) / std
    assert type(result) is type(wrap(IMAGES))
    assert str(result.dtype).endswith("float32")
    np.testing.assert_allclose(result, expected, atol=1e-6)
    last = normalize(wrap(IMAGES.transpose(0, 2, 3, 1)))
    np.testing.assert_allclose(last, expected.transpose(0, 2, 3, 1), atol=1e-6)
    with pytest.raises(UsageError, match="uint8"):
        normalize(result)


@both
def test_gain_is_one_draw_a_channel_and_image_and_clips_at_white(wrap):
    def gained():
        generator = (
            np.random.default_rng(0) if wrap is np.asarray else torch.Generator().manual_seed(0)
        )
        return np.asarray(normalize(images, (0, 0, 0), (1, 1, 1), gain=0.2, generator=generator))

    images = wrap(np.tile(np.array([50, 100, 255, 255], np.uint8), (500, 3, 4, 1)))
    result = gained()
    gains = result[..., 0] * 255 / 50
    assert result.dtype == np.float32
    np.testing.assert_array_equal(gained(), result)
    np.testing.assert_allclose(result[..., 1], gains * 100 / 255, atol=1e-6)
    np.testing.assert_allclose(result[..., 2], np.minimum(gains, 1), atol=1e-6)
    assert np.ptp(gains, axis=2).max() == 0
    np.testing.assert_allclose(np.quantile(gains, [0, 0.25, 1]), [0.8, 0.9, 1.2], atol=0.015)
    assert abs(np.corrcoef(gains[:, 0, 0], gains[:, 1, 0])[0, 1]) < 0.15


@both
@pytest.mark.parametrize("shape", [(2, 4, 5), (2, 3, 4, 5)])
def test_one_hot_is_all_zeros_for_ignore(wrap, shape):
    ids = np.random.default_rng(0).choice([0, 1, 2, 255], shape).astype(np.uint8)
    expected = np.eye(256, 3, dtype=np.float32)[ids]
    np.testing.assert_array_equal(one_hot(wrap(ids), 3, "nhwc"), expected, strict=True)
    np.testing.assert_array_equal(one_hot(wrap(ids), 3), np.moveaxis(expected, -1, -3), strict=True)


def test_both_stay_on_the_batchs_device():
    images = torch.from_numpy(IMAGES).to("meta")
    assert normalize(images, gain=0.2).is_meta
    assert one_hot(images, 5).is_meta
