"""The rows of a YOLO label file."""

from precomp.errors import DataError
from precomp.sources.jsonfile import number

_SLIGHTLY_PAST = 0.5
"""Values further than this outside 0..1 are taken to be pixels."""
POSED = "If keypoints follow each box, add kpt_shape to the dataset's YAML."


def has_flags(line: str) -> bool:
    """Whether every third value after the first four is one of a keypoint's flags."""
    rest = line.split()[5:]
    return bool(rest) and len(rest) % 3 == 0 and all(number(v) in (0, 1, 2) for v in rest[2::3])


def parse_row(line: str, where: str, posed: bool) -> tuple[int, list[float]]:
    """The class, and the box as x, y, width, height in shares of the image."""
    words = line.partition("#")[0].split()
    try:
        category, *values = (float(word) for word in words)
    except ValueError:
        cause = "has commas" if "," in line else "has words"
        raise DataError(
            f"{where} {cause}: {line[:60]!r}. Give numbers with decimal points, between spaces."
        ) from None
    values = values[:4] if posed else values
    if not posed and has_flags(line) and (len(values) % 2 or 2 in values[6::3]):
        raise DataError(f"{where} is neither a box nor a polygon. {POSED}")
    if not (category.is_integer() and category >= 0) or len(values) < 4 or len(values) % 2:
        raise DataError(
            f"{where} is neither `class x y width height` nor a class and a polygon's points: "
            f"{line[:60]!r}. Mend it."
        )
    if any(abs(value - 0.5) > 0.5 + _SLIGHTLY_PAST for value in values):
        raise DataError(
            f"{where} has values in pixels: {line[:60]!r}. Divide them by the image's width and "
            "height."
        )
    if len(values) == 4:
        x, y, width, height = values
        return int(category), [x - width / 2, y - height / 2, width, height]
    xs, ys = values[0::2], values[1::2]
    return int(category), [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
