"""Annotation files that no reader takes, which must not leave a folder to be read as something else."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from adaptctl.data.files import PREDICTIONS_MARK
from adaptctl.data.formats.table import NOT_LABELS
from adaptctl.data.formats.tree import FILES_TRIED, Tree, folder_of, stem_of
from adaptctl.data.formats.words import LABEL_WORDS, words, words_of
from adaptctl.data.text_files import TABLE_SUFFIXES
from adaptctl.errors import InputError

TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv", ".txt", ".manifest", ".odgt")
BINARY = {".parquet": "Parquet", ".tfrecord": "TFRecord", ".mat": "MATLAB", ".xlsx": "Excel", ".xls": "Excel"}
COORDINATES = "rows of coordinates, as DOTA, VisDrone and MOT have"
UNKNOWN_LABEL_TABLE, OTHER_TABLE = (
    "a table without the columns path and label",
    "a table with no column of labels",
)
SIGNS = {
    "Label Studio's JSON": r'"from_name"|"rectanglelabels"',
    "CreateML": r'"coordinates"\s*:\s*\{',
    "VIA": r"shape_attributes",
    "Supervisely": r'"classTitle"',
    "Datumaro": r'"label_id"',
    COORDINATES: r"(?m)^(\S+[ ,\t]+)?(-?[\d.]+[ ,\t]+){3}-?[\d.]+",
    "boxes or outlines": r'(?i)["<,;\t](b(nd)?box(es)?|bounding_?box|x_?min|polygon|vertices'
    r"|x[,;\t] ?y[,;\t] ?w(idth)?)\b",
    "labels": r'(?i)["<](labels?|class(es|_name)?|category|annotations|species)[">]',
}
OF_BOXES = {"CreateML", "VIA", "Supervisely", COORDINATES, "boxes or outlines"}
PREDICTIONS = re.compile(rf'{PREDICTIONS_MARK}|"detection_categories"|(?i:["<,;\t](score|conf|confidence)\b)')


def unsupported_files(tree: Tree, taken: Collection[str]) -> dict[str, str]:
    """Some such files, each with what it seems to be. Captions, predictions and notes are none."""
    alike = defaultdict(list)
    for name in tree.ending(*TEXT_SUFFIXES, *BINARY):
        if name not in taken and not NOT_LABELS & set(words(stem_of(name))):
            alike[folder_of(name), name.rpartition(".")[2]].append(name)
    kinds = {name: _kind(tree, name) for names in alike.values() for name in names[:FILES_TRIED]}
    return {name: kind for name, kind in kinds.items() if kind}


def _kind(tree: Tree, name: str) -> str | None:
    is_named = bool(words_of(name) & LABEL_WORDS)
    if binary := BINARY.get("." + name.lower().rpartition(".")[2]):
        return binary if is_named or stem_of(name) == "metadata" else None
    text = tree.glimpse(name)
    if PREDICTIONS.search(text):
        return None
    if not (tree.has_image_for(name) or tree.mentions_images(name)):
        is_cut = not text or (name.lower().endswith(".json") and not tree.is_closed(name))
        is_table = name.lower().endswith(TABLE_SUFFIXES) and re.match(r"(?i).*(file|image|path)", text)
        if set(words(stem_of(name))) & LABEL_WORDS and (is_cut or is_table):
            return "empty, cut off, or about other images"
        return COORDINATES if is_named and re.search(SIGNS[COORDINATES], text) else None  # by frame number
    known = next((kind for kind, sign in SIGNS.items() if re.search(sign, text)), None)
    if known or not name.lower().endswith(TABLE_SUFFIXES):
        return known
    return UNKNOWN_LABEL_TABLE if is_named else OTHER_TABLE


def not_read(file: Path, kind: str | None) -> InputError:
    what = (
        f"holds annotations in a form that adaptctl does not read ({kind})"
        if kind
        else "holds no labels that adaptctl reads"
    )
    way_out = "give a profile with `task: classification`" if kind in OF_BOXES else "move the file away"
    return InputError(
        f"{file} {what}. Export them as COCO, YOLO or a CSV with the columns path and label. "
        f"If the folders are the classes, {way_out}."
    )
