"""Parse the rows of YOLO's label files, whose form is decided once for a dataset.

After the class comes a box, a box with keypoints, or a polygon. Predictions then add a confidence,
and trackers a track id.
"""

import math
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from precomp.errors import DataError
from precomp.sources.objects.document import Annotation, Id, as_raw
from precomp.text.formatting import counted

_SLIGHTLY_PAST = 0.5
"""Values further than this outside 0..1 are taken to be pixels."""
_SLACK = 0.02
"""A box or a keypoint may reach this far past its bounds and still count as inside."""
_FEW_VALUES = 16
"""Rows this short may have keypoints that span little of their box, such as two eyes."""
_POSED = "If keypoints follow each box, add kpt_shape to the dataset's YAML."
_LOST = {
    "keypoints": "the keypoints of {} of YOLO labels, since the recipe takes only boxes",
    "polygon": "the polygons of {} of YOLO labels: each became the box around it",
    "oriented": "the angles of {} of oriented YOLO boxes: each became the upright box around it",
    "confidence": "the confidences of {} of YOLO labels: each box counts, however low its own",
    "track": "the track ids of {} of YOLO labels",
}


class _Row(NamedTuple):
    annotation: Annotation
    values: list[float]
    """These are the numbers after the class."""
    line: str
    where: str

    def error(self, cause: str, way_out: str) -> DataError:
        return DataError(f"{self.where} {cause}: {self.line[:60]!r}. {way_out}")


class LabelRows:
    """This collects a dataset's rows. Their boxes are complete once `finish` has run."""

    def __init__(
        self, posed: bool, shape: tuple[int, int] | None = None, polygons: bool = False
    ) -> None:
        """`posed` says that keypoints follow each box. With their `shape`, they are read too.

        With `polygons`, a polygon is kept beside the box around it.
        """
        self._posed, self._shape, self._polygons = posed, shape, polygons
        self._first = ""
        self._lengths: Counter[int] = Counter()
        self._lost: Counter[str] = Counter()
        self._flagged = self._inside = self._surrounded = self._misshapen = 0
        self._odd: list[_Row] = []
        """These rows have one value after the shape."""
        self._even: list[_Row] = []
        """These rows may end in a confidence and a track id, or in a polygon's last point."""

    def annotation(self, line: str, where: str, annotation_id: int, image_id: Id) -> Annotation:
        """Parse one row. `where` names its file and line, for errors."""
        category, values = _parse(line, where)
        row = _Row(Annotation(annotation_id, image_id, category), values, line, where)
        self._first = self._first or where
        self._lengths[len(values)] += 1
        if self._posed or len(values) == 4:
            self._set_box(row, values[:4])
            if self._shape and len(values) > 4:
                self._set_keypoints(row, *self._shape)
            else:
                self._lost["keypoints"] += len(values) > 4
            return row.annotation
        if _has_flags(values):
            if len(values) % 2 or 2 in values[6::3]:
                raise row.error("is neither a box nor a polygon", _POSED)
            self._flagged += 1
        if len(self._lengths.keys() - {4}) == 1 and (points := _points_in_box(values)) is not None:
            self._inside += 1
            self._surrounded += _spans(points, values[2], values[3])
            self._misshapen += len(values) <= _FEW_VALUES and not _is_plain_polygon(values)
        if len(values) % 2:
            self._odd.append(row)
        elif _is_id(values[-1]) and 0 < values[-2] <= 1:
            self._even.append(row)
        else:
            self._set_box(row, values)
        return row.annotation

    def finish(self) -> list[str]:
        """Decide the rows that have two readings, and return a sentence on each thing dropped."""
        rows = self._lengths.total() - self._lengths[4]
        numbers = sum(length * n for length, n in self._lengths.items() if length > 4)
        # A few short polygons can look like keypoints by chance.
        odd = self._misshapen * (2 if self._inside == rows else 1)
        posed = max(odd, self._surrounded if numbers >= 40 else 0)
        if self._flagged == rows > 0 or 2 * posed > rows:
            raise DataError(
                f"The rows from {self._first} on could be polygons, or boxes with keypoints. "
                f"{_POSED}"
            )
        self._read_odd_rows()
        self._read_even_rows()
        return [text.format(counted(n, "row")) for k, text in _LOST.items() if (n := self._lost[k])]

    def _read_odd_rows(self) -> None:
        """Read the last value as a confidence or a track id, and refuse what is neither."""
        usual = "Write `class x y width height`, and any confidence or track id after it."
        fives = [row for row in self._odd if len(row.values) == 5]
        misfits = [row for row in fives if not _fits(row.values[:4])]
        if 10 * len(misfits) > len(fives) and all(_fits(row.values[1:]) for row in fives):
            raise misfits[0].error("seems to have a confidence or track id before its box", usual)
        tracked = all(row.values[-1].is_integer() for row in self._odd)
        for row in self._odd:
            self._set_box(row, row.values[:-1])
            if not (tracked or 0 <= row.values[-1] <= 1):
                raise row.error(
                    "ends in a value that is no confidence, in a dataset without track ids",
                    "If it is an angle, give the box's four corners instead.",
                )
        self._lost["track" if tracked else "confidence"] += len(self._odd)

    def _read_even_rows(self) -> None:
        """Separate trackers' rows from polygons that end on the image's top or bottom edge."""
        short = [row for row in self._even if len(row.values) == 6]
        long = [row for row in self._even if len(row.values) > 6]
        polygons = sum(n for length, n in self._lengths.items() if length > 6 and length % 2 == 0)
        for rows, total in ((short, self._lengths[6]), (long, polygons)):
            highest = max((row.values[-1] for row in rows), default=0)
            tracked = len(rows) == total and highest > 1
            if rows is short and len(rows) == total > 0 and highest <= 1 and not polygons:
                if self._lengths[4]:
                    raise rows[0].error(
                        "could be a triangle, or a box with a confidence and a track id",
                        "Remove those two values, or repeat the triangle's first point at its end.",
                    )
                tracked = True
            for row in rows:
                # No polygon's point lies a whole image below the image.
                has_id = tracked or row.values[-1] > 1
                self._set_box(row, row.values[:-2] if has_id else row.values)
                self._lost.update(("confidence", "track") * has_id)

    def _set_keypoints(self, row: _Row, joints: int, step: int) -> None:
        """Store the keypoints as normalised x and y, and a flag."""
        end = 4 + joints * step
        rest = row.values[end:]
        predicted = all(0 <= v <= 1 for v in rest[:1]) and all(map(_is_id, rest[1:]))
        if len(row.values) < end or len(rest) > 2 or not predicted:
            raise row.error(
                f"has {len(row.values) - 4} values after its box, and kpt_shape asks for "
                f"{joints * step}",
                "Correct the row, or kpt_shape.",
            )
        self._lost.update(("confidence", "track")[: len(rest)])
        keypoints: list[float] = []
        for at in range(4, end, step):
            x, y = row.values[at : at + 2]
            # Without flags, Ultralytics skips negative points, and labelling tools write 0 0.
            flag = row.values[at + 2] if step == 3 else 2.0 * (min(x, y) >= 0 and x + y > 0)
            if flag > 0 and max(x, y) > 1 + 2 * _SLIGHTLY_PAST:
                raise row.error("has keypoints in pixels", "Divide them by the image's size.")
            keypoints += x, y, flag if x or y else 0
        row.annotation.keypoints = as_raw(keypoints)

    def _set_box(self, row: _Row, shape: list[float]) -> None:
        """Store the box of a shape as x, y, width and height, normalised to the image."""
        if any(abs(value - 0.5) > 0.5 + _SLIGHTLY_PAST for value in shape):
            raise row.error("has values in pixels", "Divide them by the image's width and height.")
        if len(shape) == 4:
            x, y, width, height = shape
            row.annotation.bbox = as_raw([x - width / 2, y - height / 2, width, height])
        elif not math.isnan(sum(shape)):
            xs, ys = shape[0::2], shape[1::2]
            row.annotation.bbox = as_raw([min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)])
            if self._polygons:
                row.annotation.segmentation = as_raw([shape])
            elif len(set(zip(xs, ys, strict=True))) != 4 or len(set(xs)) + len(set(ys)) > 4:
                self._lost["oriented" if _is_parallelogram(xs, ys) else "polygon"] += 1


def _parse(line: str, where: str) -> tuple[int, list[float]]:
    try:
        category, *values = map(float, line.partition("#")[0].split())
    except ValueError:
        cause = "has commas" if "," in line else "has words"
        raise DataError(
            f"{where} {cause}: {line[:60]!r}. Give numbers with decimal points, between spaces."
        ) from None
    if not _is_id(category) or len(values) < 4:
        raise DataError(
            f"{where} is neither `class x y width height` nor a class and a polygon's points: "
            f"{line[:60]!r}. Fix that row."
        )
    return int(category), values


def _is_id(value: float) -> bool:
    return value.is_integer() and value >= 0


def _has_flags(values: list[float]) -> bool:
    """Return whether every third value after the first four could be a keypoint's flag."""
    return len(values) % 3 == 1 and all(value in (0, 1, 2) for value in values[6::3])


def _fits(box: list[float]) -> bool:
    """Return whether a centre, width and height lie inside the image."""
    x, y, width, height = box
    return max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.5 + _SLACK


def _points_in_box(values: list[float]) -> list[complex] | None:
    """Return the labelled keypoints, if the first four values are a box around them."""
    x, y, width, height = values[:4]
    for step in (2, 3) if _fits(values[:4]) else ():
        end = len(values) - (len(values) - 4) % step  # A confidence or a track id may follow.
        points = list(map(complex, values[4:end:step], values[5:end:step]))
        labelled = list(filter(None, points))
        if points and all(
            abs(p.real - x) <= width / 2 + _SLACK and abs(p.imag - y) <= height / 2 + _SLACK
            for p in labelled
        ):
            return labelled
    return None


def _spans(points: list[complex], width: float, height: float) -> bool:
    """Return whether the points cover much of a box's width and height."""
    xs, ys = [p.real for p in points] or [0], [p.imag for p in points] or [0]
    return max(xs) - min(xs) > 0.4 * width and max(ys) - min(ys) > 0.4 * height


def _is_plain_polygon(values: list[float]) -> bool:
    """Return whether the values outline a convex shape whose second point is near the others.

    In a box with keypoints, that point is the width and height, and may lie anywhere.
    """
    points = list(map(complex, values[0::2], values[1::2]))
    first, second, *rest = points
    span = max(abs(a - b) for a in (first, *rest) for b in rest)
    edges = [b - a for a, b in pairwise([*points, first, second])]
    turns = [(b * a.conjugate()).imag for a, b in pairwise(edges)]
    return (
        min(turns) * max(turns) >= 0 and min(abs(second - p) for p in (first, *rest)) <= 1.5 * span
    )


def _is_parallelogram(xs: list[float], ys: list[float]) -> bool:
    """Return whether the points are a rectangle's corners, which normalising shears."""
    return len(xs) == 4 and all(abs(a + c - b - d) < 0.005 for a, b, c, d in (xs, ys))
