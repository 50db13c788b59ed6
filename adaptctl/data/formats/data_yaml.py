"""YOLO's `data.yaml`: where the data set is, and which folders or lists make each split."""

import os
import posixpath
from pathlib import Path
from typing import Any

from adaptctl.data.formats.words import Said, holds_images, plain_split
from adaptctl.data.text_files import YAML_SUFFIXES, path_key
from adaptctl.errors import InputError
from adaptctl.settings.yaml_files import lower_keys, read_yaml


def yaml_content(file: Path) -> dict[str, Any]:
    """Empty for any other file, and for the YAML of other programs."""
    if not (file.name.lower().endswith(YAML_SUFFIXES) and file.is_file()):
        return {}
    try:
        content = lower_keys(read_yaml(file, str(file)))
    except InputError:
        with file.open("rb") as stream:
            if b"names" in stream.read(65_536):
                raise
        return {}
    if not isinstance(content, dict):
        return {}
    has_splits = all(isinstance(content.get(key), str | list) for key in ("train", "val"))
    return content if has_splits or {"names", "nc"} & content.keys() else {}


def stated_splits(file: Path) -> list[tuple[Said, str]]:
    """Each folder or list, as it is written."""
    entries = []
    for key, value in yaml_content(file).items():
        if (split := plain_split(key)) and value and not key.startswith("mini"):
            listed = value if isinstance(value, list) else [value]
            if not all(isinstance(entry, str) for entry in listed):
                raise InputError(f"In {file}, `{key}` must be a folder or a list file, or several.")
            entries += [(split, path_key(entry)) for entry in listed]
    return entries


def root_of(file: Path) -> Path:
    """The file's own folder if the images are there, as in a copy whose `path` still names the original."""
    folder, base = file.parent.resolve(), _base(file)
    entries = [entry for _, entry in stated_splits(file)]
    if not entries:
        return folder
    literal = [Path(os.path.normpath(folder / base / entry)) for entry in entries]
    is_relative = not Path(base, entries[0]).is_absolute()
    if not literal[0].exists() or (not is_relative and _by_ending(folder, entries[0], base)):
        return folder
    root = Path(os.path.normpath(folder / base))
    if all(root in (one, *one.parents) for one in literal if one.exists()):
        return root.resolve()
    root = Path(os.path.commonpath([one if one.is_dir() else one.parent for one in literal if one.exists()]))
    # The labels are beside the folder `images`.
    return next((one.parent for one in (root, root.parent) if holds_images(one.name)), root).resolve()


def entries_under(root: Path, file: Path) -> list[tuple[Said, str, str | None]]:
    """Each as it is written, and relative to `root` if it is there."""
    base = _base(file)
    return [(split, entry, _under(root, file, base, entry)) for split, entry in stated_splits(file)]


def _base(file: Path) -> str:
    return path_key(str(yaml_content(file).get("path") or ""))


def _under(root: Path, file: Path, base: str, entry: str) -> str | None:
    """A path from another machine is cut down until it is there."""
    literal = Path(os.path.normpath(file.parent.resolve() / base / entry))
    for path in (literal, literal.resolve()):
        if path.is_relative_to(root) and path.exists():
            return path.relative_to(root).as_posix()
    for folder in (Path(os.path.normpath(file.parent)), root):
        if folder.is_relative_to(root) and (found := _by_ending(folder, entry, base)):
            return found.relative_to(root).as_posix()
    return None


def _by_ending(folder: Path, entry: str, base: str) -> Path | None:
    parts = [part for part in posixpath.join(base, entry).split("/") if part not in ("", ".", "..")]
    for start, part in enumerate(parts):
        if (path := folder.joinpath(*parts[start:])).exists():
            return path
        if plain_split(part):  # without it, `val/images` would be any folder of images
            break
    return None
