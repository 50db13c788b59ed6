"""The reader for a CSV of path and label, with optional domain, group and split."""

import logging
from collections import defaultdict
from pathlib import Path, PurePosixPath, PureWindowsPath

from adaptctl.data.class_folders import SPLIT_FOLDERS
from adaptctl.data.files import IMAGE_SUFFIXES, hash_images, walk_files, warn_unreadable
from adaptctl.data.label_files import path_key
from adaptctl.data.manifest import Manifest, Sample, Split, class_key
from adaptctl.data.tables import read_table
from adaptctl.errors import InputError, name_some, unknown_name

TABLE_SUFFIXES = (".csv", ".tsv")
OPTIONAL = {
    "domain": ("domain",),
    "group": ("group", "camera", "location", "sequence", "seqid", "burst"),
    "split": ("split",),
}
log = logging.getLogger(__name__)


def read_label_table(file: Path) -> Manifest:
    """Only images under the table's own folder count."""
    root, rows = file.parent.resolve(), read_table(file, OPTIONAL)
    if blank := [line for line, row in rows if not (row["path"] and row["label"])]:
        log.warning(
            "Left out %d rows of %s with no path or no label: line %s", len(blank), file, name_some(blank)
        )
    if len(blank) == len(rows):
        raise InputError(f"{file} has no row with both a path and a label. Fill them in.")
    finder, row_of, missing = _Finder(root), dict[str, dict[str, str]](), {}
    for line, row in rows:
        if not (row["path"] and row["label"]):
            continue
        found = finder.find(row["path"])
        if len(found) > 1:
            raise InputError(
                f"Line {line} of {file} could mean {name_some(found, 3)}. "
                "Write the path from the table's folder."
            )
        if not found:
            missing[Path(row["path"])] = "not under the table's folder"
        elif class_key(row_of.setdefault(found[0], row)["label"]) != class_key(row["label"]):
            raise InputError(
                f"{file} labels {found[0]} as both {row_of[found[0]]['label']} and {row['label']}. Keep one."
            )
    names = sorted(row_of)
    readable, unreadable = hash_images([root / name for name in names], decode=True)
    if not readable:
        raise InputError(
            f"No image that {file} names can be read under {root}: {name_some([*missing, *unreadable], 3)}. "
            "Keep the table in the images' folder, or in one above it."
        )
    warn_unreadable(missing | unreadable)
    digests = dict(readable)
    kept = {name: row_of[name] for name in names if root / name in digests}
    domains = {
        key: number
        for number, key in enumerate(sorted({class_key(row.get("domain", "")) for row in kept.values()}))
    }
    samples = [
        Sample(
            domain=domains[class_key(row.get("domain", ""))],
            path=name,
            digest=digests[root / name],
            label=row["label"],
            split=_split(row.get("split", "")),
            group=class_key(row.get("group", "")) or None,
        )
        for name, row in kept.items()
    ]
    causes = {str(path): cause for path, cause in (missing | unreadable).items()}
    return Manifest(roots=[str(root)] * len(domains), samples=samples, unreadable=causes)


def _split(word: str) -> Split:
    if word and word.lower() not in SPLIT_FOLDERS:
        raise unknown_name("value in the split column", word, SPLIT_FOLDERS)
    return SPLIT_FOLDERS.get(word.lower(), "train")


class _Finder:
    def __init__(self, root: Path) -> None:
        self._exact: dict[str, str] = {}
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in walk_files(root):
            if name.lower().endswith(IMAGE_SUFFIXES):
                self._exact[path_key(name)], parts = name, _parts(name)
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(name)
        self._root_name = _parts(root.name)

    def find(self, written: str) -> list[str]:
        """A path from another machine is cut down to the root. A short one may leave out upper folders."""
        if exact := self._exact.get(path_key(written)):
            return [exact]
        parts = _parts(written)
        is_absolute = bool(PureWindowsPath(written).anchor)
        for start in range(len(parts) if is_absolute else 1 + (parts[:1] == self._root_name)):
            ending = self._by_ending.get(parts[start:], [])
            if whole := [name for name in ending if name.count("/") == len(parts) - start - 1]:
                return whole
        return self._by_ending.get(parts, [])


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path_key(path).casefold()).parts
