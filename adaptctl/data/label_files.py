"""The small text files that users write by hand: class lists, and paths in them."""

import json
import re
import unicodedata
from collections import Counter
from pathlib import Path

from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError, name_some

MAX_BYTES = 20_000_000
NUMBERED_NAME = re.compile(r"(\d+)\s*[,;:\t ]\s*(\S.*)")


def read_text(file: Path, most_bytes: int = MAX_BYTES) -> str:
    if not file.is_file():
        raise InputError(f"{file} is not a file. Check the path.")
    if file.stat().st_size > most_bytes:
        raise InputError(f"{file} is over {most_bytes:,} bytes. Is it the right file?")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None


def read_class_list(file: Path, fewest: int = 2) -> list[str]:
    """Names in the order of the model's outputs: one a line, numbered or not, or in JSON."""
    text = read_text(file)
    if file.suffix.lower() == ".json":
        names = _names_in_json(text, file)
    else:
        names = [name for line in text.splitlines() if (name := line.strip(" \t,;").strip('"'))]
        numbered = [NUMBERED_NAME.fullmatch(name) for name in names]
        names = _by_index([(m[1], m[2].strip('"')) for m in numbered if m], len(names)) or names
    if repeated := [key for key, count in Counter(map(class_key, names)).items() if count > 1]:
        raise InputError(f"{file} lists {name_some(repeated)} more than once. Give each class its own name.")
    if len(names) < fewest:
        raise InputError(
            f"{file} lists {'fewer than two' if fewest > 1 else 'no'} classes. Write one name a line."
        )
    return names


def _names_in_json(text: str, file: Path) -> list[str]:
    try:
        tree = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    if isinstance(tree, list) and all(isinstance(name, str | int) for name in tree):
        return [str(name) for name in tree]
    if isinstance(tree, dict):
        # torchvision's class_to_idx, or its inverse.
        pairs = [
            (str(v), k) if isinstance(v, int) else (k, v) for k, v in tree.items() if isinstance(v, str | int)
        ]
        if names := _by_index(pairs, len(tree)):
            return names
    raise InputError(f"{file} must be a list of names, or map names to the indices 0, 1, 2 and so on.")


def _by_index(pairs: list[tuple[str, str]], count: int) -> list[str] | None:
    names = dict(pairs)
    indices = [str(index) for index in range(count)]
    return [names[index] for index in indices] if names.keys() == set(indices) else None


def path_key(path: str) -> str:
    """A relative path as it comes back from a spreadsheet on any system."""
    written = path.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", written).strip().replace("\\", "/").removeprefix("./")
