"""Pixels are stored raw, packed or as JPEG."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg

from precomp.arrays import Array, Bytes, Doubles
from precomp.fields.field import Field, Size
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import ANY_ROWS, Member, array_member, bytes_member, rows_member
from precomp.tiles.stored import (
    CELL_BYTES,
    LARGE,
    PIECE,
    BadTileError,
    Buffers,
    encode_pixels,
    piece_sums,
)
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
    planar = can_flip = can_zoom = True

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
        cells = rows_member(f"{self.name}.cells", "u1", ANY_ROWS, {"byte": size}, meaning)
        sums = f"The CRC-32C of each {PIECE} bytes of the cells, if they have over {LARGE}."
        return replace(cells, in_pieces=True), rows_member(
            f"{self.name}.sums", "u4", ANY_ROWS, {}, sums
        )

    def stored_members(self, layout: Layout) -> tuple[Member, ...]:
        return self.tile_members() if layout.zoom else super().stored_members(layout)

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

        if self.storage == "jpeg":
            return self.encode(value)
        cells = encode_pixels(planar(value), self.storage)
        return cells, piece_sums(cells)

    def filler(self, setup: FillerSetup) -> Filler:
        if setup.layout.zoom:
            return self.tile_filler(setup)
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

        crop = {"raw": raw, "packed": packed, "jpeg": jpeg}[self.storage]

        def fill(batch: PartialBatch, out: Bytes) -> None:
            crop(batch, out)
            if (colours := self._colours(batch)) is not None:
                from precomp.tiles.colour import recolour

                recolour(out, colours, (0, 0, 0))

        return setup.filler(fill, padding=0)

    def tile_filler(self, setup: FillerSetup) -> Filler:
        from precomp.tiles.pixels import place_pixels

        def cells(batch: PartialBatch, out: Bytes) -> None:
            assert batch.placing
            images, padding = batch.buffers(setup.columns[0]), batch.placing.crop.padding
            if images.sizes.max() > LARGE:
                self._check_pieces(batch, *setup.columns)
            place_pixels(batch.tiles, images, self.storage, padding, out, self._colours(batch))

        def jpeg(batch: PartialBatch, out: Bytes) -> None:
            assert batch.placing
            tiles, padding, colours = batch.tiles, batch.placing.crop.padding, self._colours(batch)
            for n in range(len(out)):
                places, part = np.zeros((2, 1, tiles.shown.shape[1]), np.int64), slice(n, n + 1)
                shown = np.flatnonzero(tiles.shown[n]).tolist()
                decoded = [_decode_tile(batch, n, t, setup.columns[0]) for t in shown]
                for t, pixels in zip(shown, decoded, strict=True):
                    places[:, 0, t] = pixels.ctypes.data, pixels.nbytes
                own = None if colours is None else colours[part]
                place_pixels(
                    tiles.of_sample(n), Buffers(*places), "decoded", padding, out[part], own
                )

        return setup.filler(jpeg if self.storage == "jpeg" else cells, padding=0)

    def _colours(self, batch: PartialBatch) -> Doubles | None:
        """Return the colour draws for the photo. A user's own pixels are a target, and get none."""
        return batch.colours if self.name == "image" else None

    def _check_pieces(self, batch: PartialBatch, column: int, sums_column: int) -> None:
        from precomp.tiles.pieces import window_is_sound

        tiles, cells, sums = batch.tiles, batch.buffers(column), batch.buffers(sums_column)
        for n, t in np.argwhere(tiles.shown & (cells.sizes > LARGE)).tolist():
            if (done := batch.stored.checked_pieces(n * tiles.shown.shape[1] + t, column)) is None:
                continue
            if sums.sizes[n, t] != 4 * len(done):
                raise BadTileError(n, t, "sums", "does not match the pixels")
            member = cells.addresses[n, t], cells.sizes[n, t], CELL_BYTES[self.storage]
            geometry = tiles.shapes[n, t], tiles.rects[n, t], tiles.maps[n, t]
            if not window_is_sound(*member, sums.addresses[n, t], *geometry, done):
                raise BadTileError(n, t, "cells", "fails its checksum")

    def draw(self, value: Array, panel: "Panel") -> None:
        panel.add_photo(self.name, value)


def _decode_tile(batch: PartialBatch, sample: int, tile: int, column: int) -> Bytes:
    """Return a stored JPEG as `(H, W, 4)`, after checking that it has the stored size."""
    shapes = batch.tiles.shapes
    data = batch.stored.read(sample * shapes.shape[1] + tile, column)
    try:
        if list(simplejpeg.decode_jpeg_header(data)[1::-1]) == shapes[sample, tile].tolist():
            return np.asarray(simplejpeg.decode_jpeg(data, "RGBX"))
    except ValueError as error:
        raise BadTileError(sample, tile, "jpg", f"cannot be decoded ({error})") from error
    raise BadTileError(sample, tile, "jpg", "has the wrong size")
