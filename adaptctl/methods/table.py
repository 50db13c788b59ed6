"""Every method and algorithm, by the name that users type."""

from collections.abc import Mapping
from typing import TypeVar

from adaptctl.errors import unknown_name
from adaptctl.methods.generalization.erm import erm
from adaptctl.methods.source_free.shot import shot

Entry = TypeVar("Entry")

ALGORITHMS = {"erm": erm}
METHODS = {"shot": shot}
DEFAULT_METHOD = "shot"


def look_up(table: Mapping[str, Entry], kind: str, name: str) -> Entry:
    if name.lower() not in table:
        raise unknown_name(kind, name, table)
    return table[name.lower()]
