"""`Field` is the protocol of every kind of field.

The defaults work one sample at a time in NumPy, so a new kind needs only `shape`, `members`, `crop`
and `mirror`. The built-in kinds replace `filler` with kernels. They import those inside the method,
so that reading a manifest does not load numba.
"""

import copyreg
import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
from msgspec import Meta

from precomp.arrays import Array
from precomp.errors import UsageError
from precomp.fields.filling import Filler, FillerSetup, PartialBatch
from precomp.fields.members import Member
from precomp_schemas.manifest import FieldEntry, Layout, Name

if TYPE_CHECKING:
    from precomp.reports.pictures.panels import Panel

Size = tuple[int, int]
Info = Mapping[str, Any]
"""This is the type of `loader.info`."""

# A kind that a script defines reaches the workers by value, with the annotations that it inherits.
# Its attributes are checked by then, so their constraints, which cannot be pickled, are left out.
copyreg.pickle(Meta, lambda _: (Meta, ()))


class Window(NamedTuple):
    """This is the part of the canvas that a crop keeps, in pixels."""

    left: int
    top: int
    width: int
    height: int


@dataclasses.dataclass(frozen=True)
class Field(FieldEntry):
    """A field is one key of a batch. Each kind is a frozen dataclass of plain settings.

    A subclass sets `kind` as a class attribute. The manifest stores that and the settings.
    """

    kind: str = dataclasses.field(init=False, repr=False)
    name: Name

    dtype: ClassVar[str] = "float32"
    """This is the type in a batch."""
    planar: ClassVar[bool] = False
    """This says whether the last two axes are rows and columns, which "nhwc" puts first."""
    ragged: ClassVar[bool] = False
    """This says whether a sample has runs of masks, whose number differs from batch to batch."""
    can_zoom: ClassVar[bool] = False
    """This says whether `filler` can follow the scaled windows in `batch.tiles`."""
    padding: ClassVar[float] = 0
    """The default `filler` gives this value to unused rows, and to samples that pad a batch."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        field = super().__new__(cls)
        vars(field)["kind"] = getattr(cls, "kind", "")  # msgspec skips class attributes.
        return field

    # The declaration.

    def shape(self, layout: Layout) -> tuple[int, ...]:
        """Return the shape of one sample in a batch, with channels first."""
        raise self._missing("shape")

    def members(self, canvas: Size) -> tuple[Member, ...]:
        """Return what is stored for each sample. The members' names start with the field's."""
        raise self._missing("members")

    def tile_members(self) -> tuple[Member, ...]:
        """Return what is stored for each image where images are stored once, at their own shape."""
        raise ValueError(f"the field {self.name} needs stored views, so leave out the [crop] table")

    def stored_members(self, layout: Layout) -> tuple[Member, ...]:
        """Return `tile_members` or `members`, whichever the layout stores."""
        return self.tile_members() if layout.once else self.members(layout.canvas)

    @property
    def needs(self) -> tuple[str, ...]:
        """Return the names of the earlier fields that the loader makes this one from."""
        return ()

    @property
    def crop_step(self) -> int:
        """Return the number of pixels that a crop's place and size must be multiples of."""
        return 1

    @property
    def class_partners(self) -> tuple[int, ...]:
        """Return what each class becomes in a mirror, if the field has classes and flips."""
        return ()

    @property
    def most_objects(self) -> int:
        """Return the most objects that a sample has, if the field lists objects."""
        return 0

    @property
    def can_flip(self) -> bool:
        """Say whether the field's `flip` setting is given or, without one, it defines `mirror`."""
        return bool(getattr(self, "flip", type(self).mirror is not Field.mirror))

    def with_flip(self, axis: Literal["x", "y"]) -> Self:
        """Return the field for a dataset that flips `axis`, or raise ValueError if it cannot."""
        if not self.can_flip:
            raise ValueError(f"the field {self.name} has no flip rule. Give it one.")
        if axis != "x":
            raise ValueError(f"the field {self.name} cannot be mirrored as a view from above.")
        return self

    def check(self, layout: Layout) -> None:
        """Raise ValueError if the settings are wrong. A build and every reader call this."""

    def describe(self) -> dict[str, Any]:
        """Return further keys for the field's item in `loader.info["fields"]`."""
        return {}

    # Building.

    def check_value(self, value: Array, canvas: Size) -> None:
        """Raise ValueError, which says what the field takes, if `value` is not that."""

    def encode(self, value: Array) -> tuple[Array | bytes, ...]:
        """Return the contents of each member, for a rendered value."""
        return (value,)

    def encode_tile(self, value: Array) -> tuple[Array | bytes, ...]:
        """Return the contents of each of `tile_members`, for a value of a whole stored image."""
        return self.encode(value)

    def checked(self, value: Array, canvas: Size) -> Array:
        """Return a user's rendered value as `dtype`, or raise ValueError as `check_value` does."""
        if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
            raise ValueError("finite numbers")
        self.check_value(value, canvas)
        with np.errstate(all="ignore"):
            cast = np.array(value, self.dtype, order="C")
        if not (np.isfinite(cast) if cast.dtype.kind == "f" else cast == value).all():
            raise ValueError(f"numbers that {self.dtype} holds")
        if "." in self.kind:  # Writers trust the built-in kinds to encode what they declare.
            members, parts = self.members(canvas), self.encode(cast)
            if not isinstance(parts, tuple | list) or len(parts) != len(members):
                raise ValueError(f"a tuple of {len(members)} from its encode, one for each member")
            for member, part in zip(members, parts, strict=True):
                member.check(part)
        return cast

    # Loading.

    def decode(self, *stored: Array) -> Array:
        """Undo `encode`. A member of bytes arrives as uint8."""
        return stored[0]

    def crop(self, value: Array, window: Window) -> Array:
        """Return a sample's row of a batch from its value on the canvas, which may be changed.

        The first axis of a field that is not `planar` may be shorter than in `shape`.
        """
        raise self._missing("crop")

    def mirror(self, row: Array, width: int) -> Array:
        """Return what `crop` gave as it is in the mirrored image, which is `width` pixels wide."""
        raise self._missing("mirror")

    def filler(self, setup: FillerSetup) -> Filler:
        """Return the function that makes this field of a batch. Many threads call it at once."""
        size, canvas = setup.layout.size, setup.layout.canvas
        members = list(zip(self.members(canvas), setup.columns, strict=True))

        def fill(batch: PartialBatch, out: Array) -> None:
            out.fill(self.padding)
            for n in np.flatnonzero(batch.valid).tolist():
                try:
                    value = self.decode(*(m.read(batch.stored.read(n, at)) for m, at in members))
                    self.check_value(value, canvas)
                except ValueError as error:
                    cause = f"is not what its field takes ({error})"
                    raise batch.stored.damage(n, setup.columns[0], cause) from error
                left, top, flipped = batch.crops[n].tolist()
                row = np.asarray(self.crop(value, Window(left, top, *size)))
                row = np.asarray(self.mirror(row, size[0])) if flipped else row
                place = out[n, ...]
                place = place[: len(row)] if row.ndim and place.ndim and not self.planar else place
                if row.shape != place.shape:
                    raise UsageError(
                        f"{type(self).__name__} gave {row.shape} from crop or mirror, but its "
                        f"shape is {setup.shape}."
                    )
                place[...] = row

        return setup.filler(fill)

    def tile_filler(self, setup: FillerSetup) -> Filler:
        """Return the function that makes this field from `batch.tiles` and `tile_members`."""
        raise self._missing("tile_filler")

    def for_tiles(self, tiles: int) -> Self:
        """Return the field as it is in a batch whose samples each show so many images."""
        return self

    def tile_keys(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """Return the shape and type of further keys that `tile_filler` sets in `batch.arrays`."""
        return {}

    # Outputs and pictures.

    def flip_back(self, output: Any, info: Info) -> Any:
        """Mirror a network's output for a batch: an array or a tensor, in the loader's layout."""
        raise self._missing("flip_back")

    def prediction(self, output: Array, info: Info) -> Array:
        """Return a network's output for a batch, with channels first, as values to `draw`.

        Raise ValueError, which says what the field takes, for a wrong shape.
        """
        shape = tuple(info["fields"][self.name]["shape"])
        if self.planar and info["layout"] == "nhwc":
            shape = (*shape[2:], *shape[:2])
        fixed = 1 if self.planar else 2  # There may be any number of objects.
        if output.ndim != len(shape) + 1 or output.shape[fixed:] != shape[fixed - 1 :]:
            raise ValueError(f"like its target, (batch, {', '.join(map(str, shape))})")
        return np.nan_to_num(output)

    def draw(self, value: Array, panel: "Panel") -> None:
        """Add one sample's value, with channels first, to its preview."""

    def _missing(self, method: str) -> UsageError:
        return UsageError(f"The field {self.name} needs the method {type(self).__name__}.{method}.")


Origin = TypeVar("Origin", bound=Field)


@dataclasses.dataclass(frozen=True)
class DerivedField(Field):
    """This is not stored. Its `filler` makes it from the field `of`, after the crop and flip."""

    of: Name

    can_flip = can_zoom = True

    def members(self, canvas: Size) -> tuple[Member, ...]:
        return ()

    def tile_members(self) -> tuple[Member, ...]:
        return ()

    def tile_filler(self, setup: FillerSetup) -> Filler:
        return self.filler(setup)

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.of,)

    def origin(self, layout: Layout, kind: type[Origin]) -> Origin:
        """Return the field `of`, or raise ValueError if it is not of that kind."""
        for field in layout.fields:
            if field.name == self.of and isinstance(field, kind):
                return field
        raise ValueError(f"{self.name} is made from {self.of}, which must be a {kind.__name__}")
