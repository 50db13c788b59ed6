"""Which image an annotation means.

Tools write paths from other machines, or bare names, so an image is found by its name among the files under
the root. Cameras number their files alike, and masks have their photos' names. So the folders decide, and
all annotations are placed together: one whose image is gone must not take a namesake.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from adaptctl.data.files import is_image
from adaptctl.data.formats.annotations import Annotated
from adaptctl.data.formats.tree import Tree, folder_of, image_key, stem_of
from adaptctl.data.formats.words import (
    LABEL_WORDS,
    MASK_WORDS,
    holds_images,
    own_part,
    plain_split,
    words,
    words_of,
)
from adaptctl.data.text_files import path_key
from adaptctl.errors import InputError, name_some

Parts = tuple[str, ...]
FEW_NAMESAKES = 8
WHOLE = "/"


class Fit(NamedTuple):
    """How well a folder of images suits an annotation. Earlier fields count more."""

    agrees: bool
    """Neither names a camera or a split where the other names another."""
    holds_photos: bool
    level: int
    """2 for the very folder that is named, and 1 for its twin, as `images/cam1` is of `labels/cam1`."""
    tail: int
    """The folder names that both end with."""
    shared: int
    """The folder names that both have anywhere."""
    says_images: bool


class Folder:
    def __init__(self, path: str) -> None:
        self.path = posixpath.normpath(f"/{path}").strip("/")
        self.parts = tuple(filter(None, self.path.casefold().split("/")))
        self.own = tuple(filter(None, map(own_part, self.path.split("/"))))
        self.words = words_of(self.path)
        self.gist = tuple(plain_split(part) or part for part in self.own)
        """With one word for `val`, `valid` and `val2017`."""


@dataclass(eq=False)
class Place:
    """Where one annotation file, or one folder of them, says that some images are."""

    origin: Folder
    written: str
    title: str
    """The name of the annotation file, unless that is its image's."""
    best: Fit | None = None
    homes: set[str] = field(default_factory=set)
    """The folders that fit best."""

    @cached_property
    def readings(self) -> list[Folder]:
        """From the annotation's folder, and from the root."""
        joined, alone = Folder(f"{self.origin.path}/{self.written}"), Folder(self.written)
        return [joined, alone] if alone.own else [joined]

    @cached_property
    def hints(self) -> set[str]:
        titled = {own_part(self.title), plain_split(self.title), *words(self.title)}
        named = self.readings[0]
        return {*named.parts, *named.own, *named.gist, *filter(None, titled)}

    def fit(self, folder: Folder, root_name: str) -> Fit:
        named = self.readings[0]
        is_named = any(one.parts == folder.parts for one in self.readings)
        is_twin = any(one.own == folder.own for one in self.readings)
        excused = words_of(self.written) | (self.origin.words - LABEL_WORDS)
        return Fit(
            agrees=any(_one_within_other(one.gist, folder.gist) for one in self.readings),
            holds_photos=not (folder.words & (MASK_WORDS | LABEL_WORDS)) - excused,
            level=2 if is_named else int(is_twin),
            tail=_shared_tail(named.parts, (root_name, *folder.parts)),
            shared=sum(len(self.hints & set(parts)) for parts in (folder.parts, folder.own, folder.gist)),
            says_images=any(map(holds_images, folder.parts)),
        )


def located(tree: Tree, annotated: Sequence[Annotated]) -> list[Annotated]:
    """With `image` filled in, where it is there."""
    if all(one.image for one in annotated):
        return list(annotated)
    finder = _Finder(tree)
    matches = [None if one.image else finder.match(one) for one in annotated]
    finder.settle(filter(None, matches))
    return [
        one._replace(image=finder.confirmed(match, one)) if match else one
        for one, match in zip(annotated, matches, strict=True)
    ]


class _Match(NamedTuple):
    place: Place
    fit: Fit
    images: list[str]
    """Several, where they fit alike."""


class _Finder:
    def __init__(self, tree: Tree) -> None:
        self._tree, self._root_name = tree, tree.root.name.casefold()
        self._folders = {path: Folder(path_key(path)) for path in set(map(folder_of, tree.images))}
        self._places: dict[tuple[str, str, str], Place] = {}
        self._fits: dict[tuple[Place, str], Fit] = {}
        self._indexes: dict[str, dict[Sequence[str], list[str]]] = {}
        """For a name that many have: its images by their folders' last parts, any one part, and all parts."""
        self._claims: dict[str, tuple[int, int]] = {}
        """For each folder that is some place's home, the best level and tail among them."""
        self._any_agrees = False
        self._with_namesakes = {
            folder_of(name) for names in tree.namesakes.values() if len(names) > 1 for name in names
        }

    def match(self, one: Annotated) -> _Match | None:
        folder, _, name = path_key(one.written).rpartition("/")
        key = folder_of(one.origin), folder, "" if one.alone else stem_of(one.origin)
        place = self._places.get(key) or self._places.setdefault(
            key, Place(Folder(path_key(key[0])), *key[1:])
        )
        candidates = self._candidates(place, image_key(name))
        if not candidates and not one.alone and name.rpartition(".")[2].isalpha():
            candidates = self._candidates(place, image_key(stem_of(name)))  # converted since, as from .dcm
        ranks = {}
        for image in candidates:
            fit, own = self._fit(place, folder_of(image)), path_key(image).rpartition("/")[2]
            is_same_kind = own.casefold() == name.casefold()
            if fit.holds_photos or is_same_kind or not is_image(name):  # or else it is the photo's mask
                ranks[image] = (*fit[:2], is_same_kind, *fit[2:], name in (own, stem_of(own)))
        if not ranks:
            return None
        top = max(ranks.values())
        images = [image for image, rank in ranks.items() if rank == top]
        return _Match(place, self._fit(place, folder_of(images[0])), images)

    def settle(self, matches: Iterable[_Match]) -> None:
        for place, fit, images in matches:
            if place.best is None or fit > place.best:
                place.best, place.homes = fit, set()
            if fit == place.best:
                place.homes.update(map(folder_of, images))
        for place in self._places.values():
            if best := place.best:
                self._any_agrees |= best.agrees
                for home in place.homes:
                    self._claims[home] = max(self._claims.get(home, (0, 0)), (best.level, best.tail))

    def confirmed(self, match: _Match, one: Annotated) -> str | None:
        images = [image for image in match.images if self._belongs(match, folder_of(image), one.alone)]
        if len(images) > 1:
            where = f"Line {one.line} of " if one.line else ""
            raise InputError(
                f"{where}{self._tree.root / one.origin} names the image {one.written}, which could mean "
                f"{name_some(images, 3)}. Write its whole path, or give a folder that holds only one of them."
            )
        return next(iter(images), None)

    def _belongs(self, match: _Match, folder: str, is_alone: bool) -> bool:
        place, fit, _ = match
        if fit != place.best:
            # The place's other images are elsewhere, so this is only its own if names are not shared here.
            is_shared = folder in self._claims or folder in self._with_namesakes
            return fit.agrees >= bool(place.best and place.best.agrees) and not is_shared
        is_outranked = self._claims[folder] > (fit.level, fit.tail)
        if fit.agrees:
            names_a_folder = (
                place.origin.own if is_alone else Folder(place.written).own if is_outranked else ()
            )
            return not (is_outranked and names_a_folder and not (fit.level or fit.tail))
        # Folders may have been renamed. Then none agrees, and labels are beside their images' folder.
        is_beside = folder_of(place.origin.path) == folder_of(self._folders[folder].path)
        return not (self._any_agrees or is_outranked) and (is_beside or not is_alone)

    def _fit(self, place: Place, folder: str) -> Fit:
        if (place, folder) not in self._fits:
            self._fits[place, folder] = place.fit(self._folders[folder], self._root_name)
        return self._fits[place, folder]

    def _candidates(self, place: Place, key: str) -> list[str]:
        """Ranking every camera's file for each annotation would take quadratic time."""
        namesakes = self._tree.namesakes.get(key, [])
        if len(namesakes) <= FEW_NAMESAKES:
            return namesakes
        if key not in self._indexes:
            index = self._indexes[key] = defaultdict(list)
            for image in namesakes:
                own = self._folders[folder_of(image)].own
                for entry in {*(own[start:] for start in range(len(own))), *own, (WHOLE, *own)}:
                    index[entry].append(image)
        own = place.readings[0].own

        def first(*entries: Sequence[str]) -> list[str]:
            return next(filter(None, map(self._indexes[key].get, entries)), [])

        if found := first(*(own[start:] for start in range(len(own))), *own[-1:]):
            return found
        above = ((WHOLE, *own[:end]) for end in reversed(range(len(own))))
        found = first(own_part(place.title), *words(place.title), *above) or namesakes
        # Where its own folder is not there, a few of the others show that they are all alike to it.
        return found[:FEW_NAMESAKES] if own else found


def _one_within_other(first: Parts, second: Parts) -> bool:
    shorter, longer = sorted((first, second), key=len)
    remaining = iter(longer)
    return all(part in remaining for part in shorter)


def _shared_tail(first: Parts, second: Parts) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))
