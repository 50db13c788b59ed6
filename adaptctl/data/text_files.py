"""The text files that users and their tools write, and the paths in them."""

import unicodedata
from pathlib import Path

from adaptctl.errors import InputError

MAX_BYTES = 20_000_000
MAX_SET_BYTES = 2_000_000_000
"""For a file that holds a whole data set."""
TABLE_SUFFIXES = (".csv", ".tsv")
YAML_SUFFIXES = (".yaml", ".yml")
ANNOTATION_SUFFIXES = (".json", ".jsonl", ".xml", *YAML_SUFFIXES, *TABLE_SUFFIXES)


def read_text(file: Path, most_bytes: int = MAX_BYTES) -> str:
    """With its line endings as they are."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. Check the path.")
    if file.stat().st_size > most_bytes:
        raise InputError(f"{file} is over {most_bytes:,} bytes. Is it the right file?")
    try:
        return file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None


def path_key(path: str) -> str:
    """A relative path as it comes back from a spreadsheet on any system."""
    written = path.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", written).strip().replace("\\", "/").removeprefix("./")
