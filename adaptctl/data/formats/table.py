"""Tables with a row for each image or for each box, and a column of labels or one for each class."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from adaptctl.data.files import is_image
from adaptctl.data.formats import imagefolder
from adaptctl.data.formats.annotations import Annotated, Annotations, are_numbers, numbers, stated_size
from adaptctl.data.formats.tree import OPENING_BYTES, Tree, image_key, stem_of
from adaptctl.data.formats.words import LABEL_WORDS, SPLIT_WORDS, Said, plain_split, words
from adaptctl.data.manifest import Box, class_key
from adaptctl.data.tables import FILE_NAMES, LABEL, MAX_BYTES, PATH, Table, column_key, find_header, no_header
from adaptctl.data.text_files import TABLE_SUFFIXES, path_key, read_text
from adaptctl.errors import InputError, unknown_name

CORNERS = {
    "x1": ("xmin", "x1", "xtl", "left"),
    "y1": ("ymin", "y1", "ytl", "top"),
    "x2": ("xmax", "x2", "xbr", "right"),
    "y2": ("ymax", "y2", "ybr", "bottom"),
}
OPTIONAL = {
    **LABEL,
    **CORNERS,
    "file": FILE_NAMES,
    "folder": ("folder", "directory", "dir", "subfolder", "subdir", "foldername", "folderpath", "dirname"),
    "domain": ("domain",),
    "group": ("group", "camera", "location", "sequence", "seqid", "burst"),
    "split": ("split", "partition"),
    "subset": ("subset", "set", "dataset", "usage", "phase", "stage", "mode", "fold"),
    "is held-out": ("isvalid", "isval", "isvalidation"),
    "is test": ("istest",),
    "is train": ("istrain", "istraining", "istrainingimage"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "objects": ("objects",),
    "other boxes": ("bbox", "bboxes", "boxes", "bboxx", "xcenter", "regionshapeattributes"),
    "score": ("score", "confidence", "conf", "probability", "prob"),
}
TRUTHS = {"1": True, "1.0": True, "true": True, "yes": True, "x": True}
TRUTHS |= {"0": False, "0.0": False, "false": False, "no": False, "": False}
MOSTLY = 0.75
NOT_LABELS = {"submission", "submissions", "predictions", "spot", "map", "categories", "names"}
"""In a file's name: Kaggle's sample of answers, a spot check, a list of the classes."""

Rows = list[tuple[int, dict[str, str], list[str]]]


def recognise(tree: Tree, *, of_boxes: bool) -> list[str]:
    """Of a folder's tables, those count that label its images. One that the user names always does."""

    def counts(name: str) -> bool:
        is_given = name == tree.given
        if not is_given and (NOT_LABELS & set(words(stem_of(name))) or not tree.mentions_images(name)):
            return False
        opening = tree.glimpse(name)
        is_longer = len(opening) > OPENING_BYTES // 4 and "\n" in opening  # so its last row may be cut
        try:
            table = header_of(opening.rpartition("\n")[0] if is_longer else opening, tree, name)
            has_labels = table is not None and ("label" in table.places or _marks_one_class(table, name))
        except InputError:  # reading it will say why
            return not of_boxes
        if table is not None and (CORNERS.keys() <= table.places.keys() or "objects" in table.places):
            return of_boxes and (is_given or "score" not in table.places)
        is_other = table is not None and _has_scores_or_boxes(table)
        return not of_boxes and (is_given or (has_labels and not is_other))

    return list(filter(counts, tree.whole_sets(*TABLE_SUFFIXES)))


def has_split_column(tree: Tree, name: str) -> bool:
    if not name.lower().endswith(TABLE_SUFFIXES):
        return False
    cells = {column_key(cell) for cell in re.split(r'[\r\n,;|\t"]', tree.glimpse(name)[:2000])}
    return any(
        key.startswith(("split", "subset", "is ")) and cells & set(own) for key, own in OPTIONAL.items()
    )


def header_of(text: str, tree: Tree, name: str) -> Table | None:
    file = tree.root / name
    return find_header(text, file, PATH | LABEL, OPTIONAL) or find_header(text, file, PATH, OPTIONAL)


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations()
    for name in files:
        table = header_of(read_text(tree.root / name, MAX_BYTES), tree, name)
        if table is None:
            raise no_header(tree.root / name)
        with tree.parsing(name):
            found.images += _read_table(tree, table, name)
    is_imagefolder = all(stem_of(name) == "metadata" for name in files)
    return imagefolder.with_class_names(tree, found) if is_imagefolder else found


def listed_images(tree: Tree, table: Table, origin: str) -> list[Annotated]:
    """Whether or not the table labels them."""
    return _listed(tree, table, _rows(table), origin)


def _has_scores_or_boxes(table: Table) -> bool:
    """Nothing says whether `x` and `y` are a corner or the centre."""
    header = set(map(column_key, table.top[-1]))
    has_sizes = {"x", "y"} <= header and bool({"w", "width"} & header) and "label" in table.places
    return has_sizes or bool({"score", "other boxes"} & table.places.keys())


def _rows(table: Table) -> Rows:
    return [(line, table.cells(line, row), row) for line, row in table.below]


def _listed(tree: Tree, table: Table, rows: Rows, origin: str) -> list[Annotated]:
    # Columns such as `dataset` may mean something else.
    is_split = "split" in table.places or any(plain_split(cells.get("subset", "")) for _, cells, _ in rows)
    split_column = "split" if "split" in table.places else "subset"
    folders = _folder_columns(tree, table, rows)
    return [
        Annotated(
            "/".join([*(row[place].strip() for place in folders), _written(cells)]),
            origin,
            line=line,
            split=_split(cells, cells[split_column] if is_split else ""),
            group=class_key(cells.get("group", "")) or None,
            domain=class_key(cells.get("domain", "")),
        )
        for line, cells, row in rows
    ]


def _folder_columns(tree: Tree, table: Table, rows: Rows) -> list[int]:
    """Where bare names are not enough, a column such as `camera` may hold the folders. Upper ones first."""
    names = [_written(cells) for _, cells, _ in rows]
    if any("/" in name for name in names) or all(
        len(tree.namesakes.get(image_key(n), ())) < 2 for n in names
    ):
        return []
    depths = {
        class_key(name): len(parent.split("/")) + bool(parent)
        for parent, inner in tree.subfolders.items()
        for name in inner
    }
    places = [
        place
        for place in range(len(table.top[-1]))
        if place not in (table.places["path"], table.places.get("label"))
        if all(place < len(row) and class_key(row[place]) in depths for _, _, row in rows)
    ]
    return sorted(places, key=lambda place: depths[class_key(rows[0][2][place])])


def _read_table(tree: Tree, table: Table, origin: str) -> list[Annotated]:
    rows = _rows(table)
    listed = _listed(tree, table, rows, origin)
    if "objects" in table.places:
        return [
            imagefolder.annotated_of(
                {"file_name": one.written, "objects": json.loads(cells["objects"] or "[]")}, origin, line
            )._replace(split=one.split)
            for one, (line, cells, _) in zip(listed, rows, strict=True)
        ]
    if "label" not in table.places:
        if not (classes := _class_columns(table, rows)):
            raise no_header(table.file)
        others = {key: place for key, place in table.places.items() if place not in classes}
        if others != table.places:  # a class has a known column's name
            table = table._replace(places=others)
            listed = _listed(tree, table, [(n, table.cells(n, row), row) for n, _, row in rows], origin)
        return [
            one._replace(labels=[name for place, name in classes.items() if _truth(row, place)])
            for one, (_, _, row) in zip(listed, rows, strict=True)
        ]
    if not CORNERS.keys() <= table.places.keys():
        return [
            one._replace(labels=[cells["label"]] if cells["label"] and one.written else [])
            for one, (_, cells, _) in zip(listed, rows, strict=True)
        ]
    by_image: dict[Annotated, list[Box]] = defaultdict(list)
    for one, (line, cells, _) in zip(listed, rows, strict=True):
        boxes = by_image[one._replace(line=None, size=stated_size(cells.get("width"), cells.get("height")))]
        if any(cells[corner] for corner in CORNERS):
            x1, y1, x2, y2 = numbers(cells[corner].replace(",", ".") for corner in CORNERS)
            if not cells["label"]:
                raise ValueError(f"the box in line {line} has no label")
            boxes.append(Box(cells["label"], x1, y1, x2, y2))
    are_shares = all(max(box[1:5]) <= 1 for boxes in by_image.values() for box in boxes)  # as in Open Images
    return [one._replace(boxes=boxes, relative=are_shares) for one, boxes in by_image.items()]


def _written(cells: dict[str, str]) -> str:
    """Some tools give the folder in one column and the file in another, and call either a path."""
    path, file, folder = (path_key(cells.get(key, "")) for key in ("path", "file", "folder"))
    is_folder = file and not is_image(path) and path.rpartition("/")[2] not in (file, stem_of(file))
    if is_folder or "/" not in path:
        parts = (folder, path, file if is_folder else "")
        return "/".join(part.rstrip("/") for part in parts if part) if path or file else ""
    return path


def _split(cells: dict[str, str], word: str) -> Said | None:
    if word:
        if (split := plain_split(word)) is None:
            raise unknown_name("value in the split column", word, SPLIT_WORDS)
        return split
    flags = {key: TRUTHS.get(cell.lower()) for key, cell in cells.items() if key.startswith("is ")}
    if None in flags.values():
        raise ValueError("a column that marks the split has something else than true or false")
    if not flags:
        return None
    if flags.get("is held-out"):
        return "held-out"
    return "test" if flags.get("is test") else "train" if flags.get("is train", True) else "spare"


def _class_columns(table: Table, rows: Rows) -> dict[int, str]:
    """Where the table has one for each class, with a 1 or a 0 in each row."""
    known = {place for key, place in table.places.items() if key not in (*CORNERS, "score")}
    classes, odd = {}, []
    for place, name in enumerate(map(str.strip, table.top[-1])):
        if place in known or re.match("unnamed|unlabel|(index|id|)$", column_key(name)):
            continue
        filled = [
            (line, _truth(row, place)) for line, _, row in rows if place < len(row) and row[place].strip()
        ]
        bad = [line for line, truth in filled if truth is None]
        if not bad:
            classes[place] = name
        elif 2 * len(bad) <= len(filled):
            odd.append(f"Line {bad[0]} of {table.file} has neither 1 nor 0 in the column {name}. Mend it.")
    if classes and odd:
        raise InputError(odd[0])
    # A class may have a known column's name, such as `camera`. It then marks only rows that no other does.
    for place in known - {table.places["path"]} if classes else ():
        marked = [row for _, _, row in rows if _truth(row, place)]
        is_binary = all(_truth(row, place) is not None for _, _, row in rows)
        if marked and is_binary and not any(_truth(row, other) for row in marked for other in classes):
            classes[place] = table.top[-1][place].strip()
    has_marks = any(_truth(row, place) for place in classes for _, _, row in rows)
    return classes if len(classes) > 1 and has_marks else {}


def _marks_one_class(table: Table, name: str) -> bool:
    """Columns of 1 and 0 may also say that an image is dark or blurred. Then few rows have just one."""
    rows = _rows(table)
    classes = _class_columns(table, rows)
    single = sum(sum(bool(_truth(row, place)) for place in classes) == 1 for _, _, row in rows)
    is_named = bool(set(words(stem_of(name))) & {"classes", *LABEL_WORDS})
    return bool(classes) and (is_named or single >= MOSTLY * len(rows))


def _truth(row: list[str], place: int) -> bool | None:
    cell = class_key(row[place]).replace(",", ".") if place < len(row) else ""
    return {0.0: False, 1.0: True}.get(float(cell)) if are_numbers([cell]) else TRUTHS.get(cell)
