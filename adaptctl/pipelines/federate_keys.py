"""Keys for a federation across machines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adaptctl.errors import InputError, require_extra
from adaptctl.outputs import Output
from adaptctl.records import StrPath


@dataclass(frozen=True)
class KeysResult:
    coordinator: Path
    nodes: dict[str, Path]


def federate_keys(
    out: StrPath, *, hosts: Sequence[str], nodes: Sequence[str], force: bool = False
) -> KeysResult:
    """`hosts` are the names or addresses by which the nodes will reach the coordinator."""
    require_extra("flwr", "flower")
    from adaptctl.federation.keys import COORDINATOR, write_keys

    for node in nodes:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", node, re.ASCII) or node.lower() == COORDINATOR:
            raise InputError(
                f"--node {node} will not do as a folder's name. Use letters, digits and hyphens."
            )
    for host in hosts:
        if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*", host, re.ASCII):
            raise InputError(f"--host {host} is no host name or IP address. Give it without a port.")
    output = Output(Path(out), force, folder_entries=[COORDINATOR, *nodes])
    with output.staged() as work:
        write_keys(work.result, list(hosts), list(nodes))
    return KeysResult(output.path / COORDINATOR, {node: output.path / node for node in nodes})
