"""These kinds of field are defined outside the package, as a user's are."""

import zlib
from dataclasses import dataclass

import numpy as np
import pytest
import zarr

import precomp
from precomp import DataError, UsageError, fields
from precomp.fields import Field, array_member, bytes_member, register, rows_member
from tests.datasets import build, digests, loader


@register
@dataclass(frozen=True)
class PlanesField(Field):
    """The image's own colours show whether a crop and a flip are right."""

    kind = "test.planes"
    dtype, planar, padding = "int16", True, -1

    def shape(self, layout):
        return 3, *layout.size[::-1]

    def members(self, canvas):
        sides = array_member(f"{self.name}.sides", "i8", {"side": 3}, "The shape.")
        return bytes_member(f"{self.name}.zlib", "Compressed int16."), sides

    def encode(self, value):
        return zlib.compress(value), np.array(value.shape)

    def decode(self, data, sides):
        return np.frombuffer(zlib.decompress(data), np.int16).reshape(sides)

    def crop(self, value, window):
        return value[:, window.top :, window.left :][:, : window.height, : window.width]

    def mirror(self, row, width):
        return row[..., ::-1]


@register
@dataclass(frozen=True)
class CountField(Field):
    most: int = 9

    kind = "test.count"
    dtype = "int64"

    def shape(self, layout):
        return ()

    def members(self, canvas):
        return (array_member(self.name, "i8", {}, "How many people there are."),)

    def check_value(self, value, canvas):
        if (value > self.most).any():
            raise ValueError(f"at most {self.most}")

    def crop(self, value, window):
        return value

    def mirror(self, row, width):
        return row


@register
@dataclass(frozen=True)
class ColumnsField(Field):
    """It has no `mirror`."""

    kind = "test.columns"

    def shape(self, layout):
        return (5,)

    def members(self, canvas):
        return (rows_member(self.name, "f4", 5, {}, "The x of each head."),)

    def crop(self, value, window):
        return value - window.left


@dataclass
class Own:
    field: object
    render: object


TARGETS = [
    Own(PlanesField("colours"), lambda scene: scene.pixels.transpose(2, 0, 1)),
    Own(CountField("count"), lambda scene: len(scene.keypoints)),
]


@pytest.fixture(scope="module")
def roots(source, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("kinds"), {"limit": 9, "image": "raw"}
    return {
        format: build(source, folder / format, format=format, targets=TARGETS, **options)
        for format in ("wds", "zarr")
    }


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("format", ["wds", "zarr"])
def test_own_kinds_are_cropped_and_flipped_with_the_image(roots, format, layout):
    batches = loader(roots[format], layout=layout)
    (batch,) = batches
    assert 0 < batch["flipped"].sum() < 9
    np.testing.assert_array_equal(batch["colours"], batch["image"])
    np.testing.assert_array_equal(batch["count"], batch["keypoints"].any(axis=(2, 3)).sum(axis=1))
    for key in ("colours", "count"):
        described = batches.info["fields"][key]
        assert (described["shape"], described["dtype"]) == (batch[key].shape[1:], batch[key].dtype)


def test_a_dataset_and_a_decoder_give_them_too(roots):
    for rows in (
        precomp.Dataset(roots["zarr"], tensors="numpy"),
        precomp.Decoder(roots["wds"], tensors="numpy").pipeline(),
    ):
        rows = list(rows)
        assert len(rows) == 9
        for row in rows:
            np.testing.assert_array_equal(row["colours"], row["image"])
            assert row["count"] == row["keypoints"].any(axis=(1, 2)).sum()


def test_stock_zarr_reads_their_members(roots):
    (batch,) = loader(roots["zarr"], shuffle=False)
    stored = zarr.open_group(roots["zarr"] / "train" / "view00-00000", mode="r")["count"][:]
    np.testing.assert_array_equal(stored, batch["count"][: len(stored)])


def test_a_row_that_pads_a_rank_has_the_padding_value(roots):
    (batch,) = loader(roots["wds"], rank=1, world_size=2)
    assert batch["valid"].tolist() == [True] * 4 + [False]
    assert (batch["colours"][-1] == -1).all() and batch["count"][-1] == 0


def test_a_kind_without_a_mirror_turns_flipping_off_and_may_have_fewer_rows(
    source, tmp_path, capsys
):
    target = Own(ColumnsField("columns"), lambda scene: scene.keypoints[:, 0, 0])
    (batch,) = loader(build(source, tmp_path, limit=9, targets=[target]))
    assert "the field columns has no flip rule" in capsys.readouterr().err
    assert not batch["flipped"].any()
    np.testing.assert_array_equal(batch["columns"][:, :3], batch["keypoints"][:, :, 0, 0])


def test_an_unregistered_kind_says_how_to_register_it_and_is_not_built_over(
    source, roots, monkeypatch
):
    monkeypatch.delitem(fields.KINDS, "test.count")
    before = digests(roots["wds"])
    for use in (lambda: loader(roots["wds"]), lambda: build(source, roots["wds"], limit=9)):
        with pytest.raises(DataError, match=r"'test\.count'.*import the module.*register"):
            use()
    assert digests(roots["wds"]) == before


def test_a_stored_value_that_fails_the_kinds_check_names_its_shard(roots, monkeypatch):
    monkeypatch.setattr(CountField, "decode", lambda self, value: value + 9)
    with pytest.raises(DataError, match=r"view00-00000\.tar is damaged: count\.npy .*at most 9"):
        list(loader(roots["wds"]))


def test_a_crop_of_the_wrong_shape_is_not_broadcast(roots, monkeypatch):
    monkeypatch.setattr(PlanesField, "crop", lambda self, value, window: value[:1, :64, :80])
    with pytest.raises(UsageError, match=r"PlanesField gave \(1, 64, 80\)"):
        list(loader(roots["wds"]))


def variant(kind="test.variant", **methods):
    return dataclass(frozen=True)(type("Variant", (CountField,), {"kind": kind} | methods))


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        (CountField, 10, "takes at most 9"),
        (CountField, 1.5, "numbers that int64 holds"),
        (CountField, [1, 2], r"int64 \(\) in a\.npy"),
        (variant(dtype="int32"), 1, r"int64 \(\) in a\.npy"),
        (variant(encode=lambda self, value: value), 1, "a tuple of 1"),
        (variant(members=lambda self, _: (array_member("b", "i8", {}, ""),)), 1, "its own name"),
        (variant(shape=Field.shape), 1, "needs the method Variant.shape"),
        (variant(crop=Field.crop), 1, "needs the method Variant.crop"),
        (variant("boxes"), 1, "a kind with a dot"),
        (type("Plain", (CountField,), {"kind": "test.plain"}), 1, "@dataclass"),
    ],
    ids=range(10),
)
def test_a_mistake_in_a_kind_is_refused_before_any_write(source, tmp_path, kind, value, message):
    with pytest.raises(UsageError, match=message):
        build(source, tmp_path / "out", limit=2, targets=[Own(kind("a"), lambda scene: value)])
    assert not (tmp_path / "out").exists()
