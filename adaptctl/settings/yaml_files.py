"""YAML that users write, within limits."""

from importlib.resources.abc import Traversable
from typing import Any

import yaml

from adaptctl.errors import InputError

MAX_BYTES = 100_000
MAX_VALUES = 50_000
"""With every alias written out."""
MAX_DEPTH = 20


def read_yaml(file: Traversable, title: str) -> object:
    with file.open("rb") as stream:
        text = stream.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"{title} is over {MAX_BYTES:,} bytes. Is it the right file?")
    try:
        _check(yaml.compose(text, yaml.SafeLoader), title)
        return yaml.safe_load(text)
    except RecursionError:
        raise InputError(f"{title} nests more than {MAX_DEPTH} deep. Is it the right file?") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{title} is not valid YAML: {error}") from error


def _check(root: yaml.Node | None, title: str) -> None:
    waiting, seen = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{title} nests more than {MAX_DEPTH} deep. Is it the right file?")
        if (seen := seen + 1) + len(waiting) > MAX_VALUES:
            raise InputError(f"{title} has over {MAX_VALUES:,} values once its aliases are written out.")
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in keys:  # the parser would silently take the last
                        raise InputError(
                            f"{title} has '{key.value}' twice, in line {key.start_mark.line + 1}. Keep one."
                        )
                    keys.add(key.value)
                waiting += [(key, depth + 1), (value, depth + 1)]


def lower_keys(tree: Any, levels: int = 1) -> Any:
    """Names of settings mean the same in any letter case. Deeper keys may be class names, which stay."""
    if not levels or not isinstance(tree, dict):
        return tree
    lowered = {str(key).strip().lower(): lower_keys(value, levels - 1) for key, value in tree.items()}
    return lowered if len(lowered) == len(tree) else tree  # two spellings of one key: one is then unknown
