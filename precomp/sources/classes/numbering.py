"""The classes of all sources get one numbering, as the recipe chooses and names them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from precomp.errors import UsageError, suggest
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import folded
from precomp.text.formatting import counted, shell_word
from precomp_schemas.manifest import Category
from precomp_schemas.recipe import ClassSettings, Recipe


def is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"


class ClassList:
    """Sources are added in turn. A class keeps its number, whatever is added later."""

    def __init__(self, recipe: Recipe, several: bool = False) -> None:
        self._settings = settings = recipe.classes
        self._ignore = recipe.labels.ignore if recipe.labels else ()
        self._for_labels = recipe.labels is not None
        self._by_name = several or settings != ClassSettings()
        """Unless classes are matched by name, two of one name stay two."""
        self._new_names = settings.rename | {
            old: new for new, members in settings.merge.items() for old in members
        }
        self._numbers: dict[object, int] = {}
        self._classes: dict[int, Category] = {}
        self._ids: set[str] = set()
        self._sources: list[tuple[Path, set[int]]] = []
        self._moved: list[str] = []
        self._annotated: set[int] = set()
        self._ignored_ids: dict[int | str, tuple[str, Path]] = {}
        self.origins: dict[str, int | None] = {}
        """This maps each class name of a source to its number, or to None if it is left out."""

    def drops(self, name: str) -> bool:
        keep, drop = self._settings.keep, self._settings.drop
        if self._is_among(name, drop):
            return True
        return bool(keep) and not self._is_among(name, keep) and not self._is_background(name)

    def pass_over(self, names: Iterable[str]) -> None:
        """Note classes that a reader has left out."""
        for name in names:
            self.origins.setdefault(name, None)

    def add(
        self, categories: Sequence[Category], source: Path, unused: Container[Category] = ()
    ) -> list[int | None]:
        """Return each one's class, or None if it is left out. `unused` ones have no annotation."""
        self._check_ignored_ids(categories, source)
        groups: dict[object, list[Category]] = defaultdict(list)
        for category in categories:
            if not self.drops(category.name) and not self._ignores(category):
                groups[self._key(category.name) if self._by_name else category].append(category)
        if self._settings.keep and not self._sources:
            listed = [self._key(name, may_be_new=True) for name in self._settings.keep]
            for key in (*(key for key in groups if key not in listed), *listed):  # Background.
                self._numbers.setdefault(key, len(self._numbers))

        taken, own = set(self._ids), dict[Category, int]()
        self._ids |= {str(category.source_id) for category in categories}
        for key, members in groups.items():
            n = self._numbers.setdefault(key, len(self._numbers))
            if n not in self._classes:
                self._classes[n] = self._class(members, unused, taken, source)
            own |= dict.fromkeys(members, n)
            if not all(member in unused for member in members):
                self._annotated.add(n)
        self._sources.append((source, set(own.values())))
        self.origins |= {category.name: own.get(category) for category in categories}
        return [own.get(category) for category in categories]

    def ids(self, numbers: Iterable[int | None]) -> list[int | str | None]:
        """Return the ids that these classes have in stored annotations and exported results."""
        return [None if n is None else self._classes[n].source_id for n in numbers]

    def labels(self, categories: Sequence[Category], source: Path) -> list[int | None]:
        """Add a label map's classes. None is ignore, and dropped ones become any background."""
        numbers = self.add(categories, source)
        pairs = list(zip(categories, numbers, strict=True))
        background = next((n for each, n in pairs if self._is_background(each.name)), None)
        return [
            background if self.drops(each.name) and not self._ignores(each) else n
            for each, n in pairs
        ]

    def classes(self) -> tuple[Category, ...]:
        """Return the classes of all sources. Raises UsageError if the recipe names others."""
        self._check_names()
        for key, n in self._numbers.items():
            if n not in self._classes:
                raise UsageError(
                    f"classes.keep names {key!r}, which another key leaves out, or which has none "
                    "of the labels that the recipe reads. Remove it."
                )
        kept = {self._key(category.name, may_be_new=True) for category in self._classes.values()}
        for new in dict.fromkeys(self._new_names.values()) if self._settings.keep else ():
            if self._key(new, may_be_new=True) not in kept:
                raise UsageError(
                    f"The recipe makes the class {new!r}, and classes.keep leaves it out. Add it."
                )
        if self._settings.drop and not self._classes:
            raise UsageError("classes.drop leaves no class. Name fewer.")
        return tuple(self._classes[n] for n in range(len(self._classes)))

    def _check_ignored_ids(self, categories: Sequence[Category], source: Path) -> None:
        for each in categories:
            if isinstance(each.source_id, int) and each.source_id in self._ignore:
                name, first = self._ignored_ids.setdefault(each.source_id, (each.name, source))
                if name != each.name and first != source:
                    raise UsageError(
                        f"labels.ignore has the id {each.source_id}, which is {name!r} in {first} "
                        f"and {each.name!r} in {source}. Give the class's name in its place."
                    )

    def _check_names(self) -> None:
        settings, old = self._settings, list(self.origins)
        either = list(dict.fromkeys([*old, *self._new_names.values()]))
        for key, names, known in (
            ("classes.rename", settings.rename, old),
            *((f"classes.merge.{new}", members, old) for new, members in settings.merge.items()),
            ("classes.keep", settings.keep, either),
            ("classes.drop", settings.drop, either),
            ("labels.ignore", [name for name in self._ignore if isinstance(name, str)], either),
        ):
            for name in names:
                if name not in known:
                    raise UsageError(f"{key}: there is no class {name!r}. {suggest(name, known)}")

    def warnings(self) -> list[str]:
        """Return warnings about names and ids that clash, and classes that a source lacks."""
        warnings = self._moved[:1]
        if len(self._moved) > 1:
            warnings[0] += f" So it is with {counted(len(self._moved) - 1, 'more name')}."
        spellings: dict[str, int] = {}
        for n, category in sorted(self._classes.items()):
            first = spellings.setdefault("".join(filter(str.isalnum, folded(category.name))), n)
            name = self._classes[first].name
            # In one source, Dog beside dog is likely a slip, and A beside a is not.
            slip = name != category.name and folded(name) == folded(category.name)
            slip = slip and len(name) > 1 and {first, n} <= self._annotated
            if slip or not any({first, n} <= numbers for _, numbers in self._sources):
                warnings.append(
                    f"{name!r} and {category.name!r} are two classes. If they are one, add "
                    f"--set {shell_word(f'classes.rename.{category.name}={name}')}."
                )
        for source, numbers in self._sources if len(self._sources) > 1 else ():
            if lacking := [c.name for n, c in sorted(self._classes.items()) if n not in numbers]:
                more = f" and {len(lacking) - 5:,} more" if len(lacking) > 5 else ""
                warnings.append(
                    f"{source} lacks the classes {', '.join(lacking[:5])}{more}. Any that its "
                    "images show are learned as something else."
                )
        return warnings

    def _class(
        self, members: list[Category], unused: Container[Category], taken: set[str], source: Path
    ) -> Category:
        """Make a class, with the id of its namesake or else of the first that `merge` lists."""
        name = self._new_names.get(members[0].name, members[0].name)
        order = [name, *self._settings.merge.get(name, ())]

        def rank(member: Category) -> tuple[int, bool]:
            return order.index(member.name) if member.name in order else len(
                order
            ), member in unused

        first, *rest = [member.source_id for member in sorted(members, key=rank)]
        if str(first) in taken:
            free = int(max(value for value in [0.0, *map(number, self._ids)] if value < 2**53)) + 1
            self._ids.add(str(free))
            if not self._for_labels:
                self._moved.append(
                    f"An earlier source uses the id {first!r}, which {source} gives to {name!r}. "
                    f"In exported results, {name!r} is {free}."
                )
            return Category(name, free)
        return Category(name, first, tuple(each for each in rest if str(each) not in taken))

    def _key(self, name: str, may_be_new: bool = False) -> str:
        """Identify a class by its new name. A label map's background has one spelling."""
        if not (may_be_new and name in self._new_names.values()):
            name = self._new_names.get(name, name)
        return "background" if self._for_labels and is_background(name) else name

    def _is_among(self, name: str, names: Container[object]) -> bool:
        """Match a class by its new name, or by its old one unless another has taken that."""
        if self._new_names.get(name, name) in names:
            return True
        return name in names and name not in self._new_names.values()

    def _is_background(self, name: str) -> bool:
        return self._for_labels and (is_background(name) or self._key(name) == "background")

    def _ignores(self, category: Category) -> bool:
        by_id = isinstance(category.source_id, int) and category.source_id in self._ignore
        return by_id or self._is_among(category.name, self._ignore)
