"""Pixels are stored raw, packed or as JPEG."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg

from precomp.arrays import Array, Bytes
from precomp.fields.field import Field, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import ANY_ROWS, Member, array_member, bytes_member, rows_member
from precomp_schemas.manifest import Layout, Storage
from precomp_schemas.recipe import BLOCK

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel

JPEG_QUALITY = 95


@dataclass(frozen=True)
class PixelsField(Field):
    """This is an RGB canvas, rendered as `(H, W, 3)`. A flip mirrors it."""

    storage: Storage

    kind = "pixels"
    dtype = "uint8"
    planar = can_flip = True

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return 3, *layout.size[::-1]

    def members(self, canvas: Size) -> tuple[Member, ...]:
        name, (width, height) = self.name, canvas
        if self.storage == "jpeg":
            return (bytes_member(f"{name}.jpg", "A JPEG file: the canvas's pixels."),)
        if self.storage == "raw":
            axes = {"rgb": 3, "y": height, "x": width}
            return (array_member(name, "u1", axes, "The canvas's pixels."),)
        blocks = {"rgb": 3, "block_y": height // BLOCK, "block_x": width // BLOCK}
        pairs = {"y": height, "x_pair": width // 2}
        rule = f"In each block of {BLOCK}x{BLOCK}, pixel = base + index * step."
        nibbles = "An index has four bits, and the left pixel's are the low ones."
        return (
            array_member(f"{name}.base", "u1", blocks, rule),
            array_member(f"{name}.step", "i1", blocks, rule),
            array_member(f"{name}.index", "u1", pairs, f"{rule} {nibbles}"),
        )

    def tile_members(self) -> tuple[Member, ...]:
        if self.storage == "jpeg":
            return (bytes_member(f"{self.name}.jpg", "A JPEG file: the stored image."),)
        order = "Cells of 32x4 pixels, in reading order within strips of 32 cells across."
        if self.storage == "raw":
            size, parts = 384, "A cell is (4, 3, 32): row, channel, column."
        else:
            size = 112
            parts = (
                "A cell is base (3, 8), signed step (3, 8) and index (4, 16) of eight 4x4 blocks, "
                "where pixel = base + index * step. The left pixel's index is the low four bits."
            )
        meaning = f"{order} {parts}"
        return (rows_member(f"{self.name}.cells", "u1", ANY_ROWS, {"byte": size}, meaning),)

    def check_value(self, value: Array, canvas: Size) -> None:
        if value.shape != (shape := (*canvas[::-1], 3)) or value.dtype != np.uint8:
            raise ValueError(f"uint8 {shape}")

    def encode(self, value: Array) -> tuple[Array | bytes, ...]:
        from precomp.images import packed, planes

        if self.storage == "jpeg":
            pixels = planes.interleaved(value)
            return (simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, "RGB", "420", fastdct=False),)
        value = planes.planar(value)
        return (value,) if self.storage == "raw" else packed.pack(value)

    def encode_tile(self, value: Array) -> tuple[Array | bytes, ...]:
        from precomp.images.planes import planar
        from precomp.tiles.stored import encode_pixels

        if self.storage == "jpeg":
            return self.encode(value)
        return (encode_pixels(planar(value), self.storage),)

    def filler(self, setup: FillerSetup) -> Filler:
        from precomp.kernels.crop_pixels import crop_decoded, crop_packed, crop_planes

        canvas, colours, column = setup.layout.canvas, np.arange(3), setup.columns[0]

        def raw(batch: PartialBatch, out: Bytes) -> None:
            crop_planes(batch.stored.addresses[column], canvas, batch.crops, colours, False, out)

        def packed(batch: PartialBatch, out: Bytes) -> None:
            at = batch.stored.addresses
            crop_packed(at[column], at[column + 1], at[column + 2], canvas, batch.crops, out)

        def jpeg(batch: PartialBatch, out: Bytes) -> None:
            stored, scratch = batch.stored, np.empty((*canvas[::-1], 4), np.uint8)
            words = scratch.view(np.uint32).reshape(canvas[::-1])
            for n in range(len(out)):
                try:
                    decoded = simplejpeg.decode_jpeg(stored.read(n, column), "RGBX", buffer=scratch)
                except ValueError as error:
                    raise stored.damage(n, column, f"cannot be decoded ({error})") from error
                if decoded.shape != scratch.shape:
                    raise stored.damage(n, column, "has the wrong size")
                crop_decoded(words, batch.crops[n], out[n])

        return setup.filler({"raw": raw, "packed": packed, "jpeg": jpeg}[self.storage], padding=0)

    def draw(self, value: Array, panel: "Panel") -> None:
        panel.add_photo(self.name, value)
