"""A site's labels, kept by image content so that they outlive every model and every file name.

The table is the user's to edit. Rows are only added to it, with its own separator and columns.
"""

import logging
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from adaptctl.artifacts.folder import AnyFolder
from adaptctl.artifacts.layout import LABELS_FILE, SITE_DATA_FILE, SPOT_CHECK_FILE
from adaptctl.data.files import hash_images
from adaptctl.data.manifest import class_key, escapes
from adaptctl.data.site import SiteRecord, SpotCheck
from adaptctl.data.tables import Sheet, read_sheet
from adaptctl.data.text_files import path_key
from adaptctl.errors import name_some
from adaptctl.fleet.layout import place_of_model
from adaptctl.outputs import replacing
from adaptctl.runtime.rows import as_text, as_typed, write_csv, write_rows

COLUMNS = ("path", "label", "sha256", "origin", "note")
CHECK_COLUMNS = ("path", "check", "label")
FIRST_CHECK = "v1"
"""A spot check of version 1 has no id."""
log = logging.getLogger(__name__)


class Typed(NamedTuple):
    """A row of a spot check."""

    path: str
    label: str
    check: str
    note: str
    """Whatever stands in columns that the user added."""


def read_spot_check(file: Path) -> list[Typed]:
    sheet = read_sheet(file, {"check": ("check",)})
    rows = []
    for row in sheet.rows:
        cells = {key: as_typed(sheet.cell(row, key)) for key in CHECK_COLUMNS}
        others = (cell.strip() for place, cell in enumerate(row) if place not in sheet.places.values())
        rows.append(
            Typed(path_key(cells["path"]), cells["label"], cells["check"], "; ".join(filter(None, others)))
        )
    return [row for row in rows if row.path]


def write_spot_check(folder: Path, record: SiteRecord) -> None:
    """Without either model's answer, which would sway whoever fills it in."""
    check = record.spot_check
    rows = ({"path": item.path, "check": check.id, "label": item.label} for item in check.sample)
    with replacing(folder / SPOT_CHECK_FILE) as draft:
        write_csv(draft, CHECK_COLUMNS, rows)


def labels_file(model: Path) -> Path:
    place = place_of_model(model)
    return place.labels if place else model / LABELS_FILE


class LabelTable:
    def __init__(self, file: Path) -> None:
        self.file, self._has_changed = file, False
        others = {name: (name,) for name in COLUMNS[2:]}
        self._sheet = (
            read_sheet(file, others) if file.is_file() and file.stat().st_size else Sheet.new(COLUMNS)
        )

    @classmethod
    def of_model(cls, model: Path, images: Path | None = None) -> Self:
        """The kept labels, and whatever has been typed into the folder's spot check since."""
        table = cls(labels_file(model))
        if (model / SITE_DATA_FILE).is_file():
            record = SiteRecord.read(model / SITE_DATA_FILE)
            if (model / SPOT_CHECK_FILE).is_file():
                table.add_typed(read_spot_check(model / SPOT_CHECK_FILE), record)
            table.identify(Path(record.root), record.paths)
        if images:
            table.identify(images)
        return table

    def add_typed(self, rows: Iterable[Typed], record: SiteRecord) -> None:
        """A row that was taken in before is not again, so a correction in this table stands."""
        check = record.spot_check
        listed = {path_key(item.path): item for item in check.sample}
        taken = {
            (path_key(self._cell(row, "path")), origin.partition(":")[0]): origin
            for row in self._sheet.rows
            if (origin := self._cell(row, "origin"))
        }
        notes = {(path_key(self._cell(row, "path")), self._cell(row, "note")) for row in self._sheet.rows}
        for typed in rows:
            check_id = typed.check or check.id or FIRST_CHECK
            item = listed.get(typed.path) if check_id == (check.id or FIRST_CHECK) else None
            origin = f"check {check_id}: {typed.label}"
            earlier = taken.get(
                (typed.path, f"check {check_id}"), item and f"check {check_id}: {item.label or ''}"
            )
            is_new = bool(typed.label) and class_key(origin) != class_key(earlier or "")
            if is_new or (typed.note and (typed.path, typed.note) not in notes):
                self._add(typed.path, typed.label, (item and item.sha256) or "", origin, typed.note)

    def add_table(self, other: LabelTable) -> None:
        """Its rows for the images that this table does not have."""
        known = {self._image(row) for row in self._sheet.rows}
        for row in other._sheet.rows:
            if other._image(row) not in known:
                self._add(*(other._cell(row, key) for key in COLUMNS))

    def identify(self, root: Path, names: Sequence[str] = ()) -> None:
        """Tie each row that has only a path to the image that is there now."""
        waiting = [
            row for row in self._sheet.rows if self._cell(row, "path") and not self._cell(row, "sha256")
        ]
        spelt = {path_key(name): name for name in names} if waiting else {}
        keys = [path_key(self._cell(row, "path")) for row in waiting]
        paths = [root / spelt.get(key, key) for key in keys]
        inside = [
            path
            for path, key in zip(paths, keys, strict=True)
            if not escapes(key) or path.is_relative_to(root)
        ]
        digests = dict(hash_images(inside, decode=False)[0]) if inside else {}
        for row, path in zip(waiting, paths, strict=True):
            if path in digests:
                self._sheet.set_cell(row, "sha256", digests[path])
                self._has_changed = True

    def by_image(self, classes: Iterable[str]) -> dict[str, str]:
        """Each image's last label, spelt as in `classes`, by the image's SHA-256."""
        last = {self._cell(row, "sha256").lower(): self._cell(row, "label") for row in self._labelled()}
        spelling = {class_key(name): name for name in classes}
        self._note_others(last.values(), spelling)
        return {
            image: spelling[class_key(label)] for image, label in last.items() if class_key(label) in spelling
        }

    def answers_to(
        self, check: SpotCheck, choices: Iterable[str], *, own_only: bool
    ) -> tuple[dict[str, str], bool]:
        """Labels by the sample's paths, and whether any was given for something other than this check."""
        spelling, own = {class_key(name): name for name in choices}, f"check {check.id or FIRST_CHECK}:"
        by_image = {item.sha256: item.path for item in check.sample if item.sha256 and not own_only}
        by_path = {path_key(item.path): item.path for item in check.sample}
        last: dict[str, tuple[str, bool]] = {}
        for row in self._sheet.rows:
            is_own, label = self._cell(row, "origin").startswith(own), self._cell(row, "label")
            known, key = (
                (by_path, path_key(self._cell(row, "path")))
                if is_own
                else (by_image, self._cell(row, "sha256"))
            )
            if label and key in known:
                last[known[key]] = label, is_own
        self._note_others((label for label, _ in last.values()), spelling)
        answers = {
            path: spelling[class_key(one)] for path, (one, _) in last.items() if class_key(one) in spelling
        }
        return answers, not all(last[path][1] for path in answers)

    def save(self, file: Path | None = None) -> None:
        """To its own file if it has changed, or to another if it has any row."""
        if bool(self._sheet.rows) if file else self._has_changed:
            with replacing(file or self.file) as draft:
                write_rows(draft, self._sheet.lines, self._sheet.separator)

    def _note_others(self, labels: Iterable[str], spelling: Container[str]) -> None:
        if others := sorted({label for label in labels if class_key(label) not in spelling}):
            log.warning(
                "%s has labels that are no class here, and do not count: %s.", self.file, name_some(others)
            )

    def _labelled(self) -> list[list[str]]:
        return [row for row in self._sheet.rows if self._cell(row, "sha256") and self._cell(row, "label")]

    def _image(self, row: list[str]) -> str:
        return self._cell(row, "sha256") or path_key(self._cell(row, "path"))

    def _cell(self, row: list[str], key: str) -> str:
        return as_typed(self._sheet.cell(row, key))

    def _add(self, *cells: str) -> None:
        row = self._sheet.add_row()
        for key, cell in zip(COLUMNS, cells, strict=True):
            self._sheet.set_cell(row, key, str(as_text(key, cell)))
        self._has_changed = True


def labels_so_far(out: Path, deployed: AnyFolder | None, root: Path) -> LabelTable:
    """Those of the folder that is about to be replaced, and of the site's deployed model."""
    labels = LabelTable.of_model(out, root)
    if deployed and deployed.path.resolve() != out.resolve():
        labels.add_table(LabelTable.of_model(deployed.path))
    return labels
