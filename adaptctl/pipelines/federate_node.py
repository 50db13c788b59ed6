"""One source of a federation, on its own machine."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from adaptctl.errors import require_extra
from adaptctl.federation.messages import Message
from adaptctl.federation.node import read_node
from adaptctl.methods.settings import Settings
from adaptctl.models.devices import choose_compute
from adaptctl.models.weights import initial_weights
from adaptctl.outputs import Output
from adaptctl.records import StrPath
from adaptctl.settings.profiles import Overrides


@dataclass(frozen=True)
class NodeResult:
    name: str
    rounds: int
    bytes: int
    sent: Path
    """The record of all that left this node."""


def federate_node(
    data: StrPath,
    out: StrPath,
    *,
    join: str,
    keys: StrPath | None = None,
    name: str | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    device: str = "auto",
) -> NodeResult:
    """Train on `data` for the coordinator at `join`. All that is sent is first added to the record `out`."""
    require_extra("flwr", "flower")
    from adaptctl.federation.flower import keys_for, serve

    data, out = Path(data), Path(out)
    credentials = keys_for(join, Path(keys) if keys else None)
    resolved = Settings.load(profile, settings)
    compute = choose_compute(device, resolved.train.precision)
    _check_record(out, data)
    name = name or (credentials.name if credentials else data.resolve().name)
    node = read_node(data, name, resolved, partial(initial_weights, resolved.model, seed=0), device)
    node.warm_up(compute)  # the trunk's pass can take long, and no round should wait for it
    sizes: list[int] = []

    def answer(request: Message) -> Message:
        reply, order = node.answer(request), request.facts.round
        lines = reply.record(name, order.number + 1 if order else 0)
        with out.open("a", encoding="utf-8") as record:
            record.writelines(json.dumps(line) + "\n" for line in lines)
        if order:
            sizes.append(sum(line["bytes"] for line in lines))
        return reply

    serve(join, credentials, answer, resolved.fada.wait_seconds)
    return NodeResult(name, len(sizes), sum(sizes), out)


def _check_record(out: Path, data: Path) -> None:
    """A record is only ever added to, since what a node has sent stays sent."""
    Output(out, True, [data], start=rb'\{"node": ')
    out.parent.mkdir(parents=True, exist_ok=True)
