"""FADA: one model for a site, from several sources that each keep their images."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts import layout
from adaptctl.errors import InputError, require_extra
from adaptctl.federation.adaptation import Federation
from adaptctl.federation.messages import Nodes
from adaptctl.methods.settings import Settings
from adaptctl.outputs import Output
from adaptctl.pipelines.adapt import AdaptResult, Destination, adapt_site
from adaptctl.records import StrPath, as_paths
from adaptctl.settings.profiles import Overrides
from adaptctl.settings.search import check_seed

MOST_NODES = 200


@dataclass(frozen=True)
class FederateResult(AdaptResult):
    attention: list[dict[str, float]]
    """For each round, the weight of each source that answered."""
    sent: Path
    """The record of all that left the nodes."""
    bytes_per_round: list[int]
    """From all nodes together."""


def federate(
    site: StrPath,
    out: StrPath,
    *,
    source: StrPath | Sequence[StrPath] = (),
    listen: str | None = None,
    nodes: int | None = None,
    keys: StrPath | None = None,
    guard: bool = True,
    site_name: str | None = None,
    upload_thumbnails: bool = False,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> FederateResult:
    """Each `source` is a node in this process. Or `listen` on HOST:PORT for so many remote `nodes`."""
    sources = as_paths(source)
    if bool(sources) == bool(listen) or bool(listen) != bool(nodes) or (keys and not listen):
        raise InputError("Give either --source DATA for each node, or --listen HOST:PORT with --nodes N.")
    if not 0 < (nodes or len(sources)) <= MOST_NODES:
        raise InputError(f"A federation has 1 to {MOST_NODES} nodes.")
    resolved = Settings.load(profile, settings)
    if resolved.model.weights == "random" and not resolved.train.needs_pixels:
        raise InputError(
            "Nodes cannot share a frozen trunk with random weights. Give model.weights, "
            "or --set trainable=all."
        )
    check_seed(seed)
    output = Output(Path(out), force, [Path(site), *sources], layout.ADAPTED_ENTRIES)
    federation = Federation(resolved, seed, device)
    transport: AbstractContextManager[Nodes]
    if listen and nodes:
        require_extra("flwr", "flower")
        from adaptctl.federation.flower import keys_for, listening

        transport = listening(
            listen, keys_for(listen, Path(keys) if keys else None), nodes, resolved.fada, federation.admit
        )
        federation.other_inputs = nodes
    else:
        transport = nullcontext(federation.local_nodes(sources))
    with transport as federation.nodes:
        result = adapt_site(
            "federate", federation, Path(site), Destination(output, guard, site_name, upload_thumbnails)
        )
    progress = federation.progress
    assert progress
    sent = output.path / layout.SENT_FILE
    return FederateResult(
        **vars(result), attention=progress.attention, sent=sent, bytes_per_round=progress.bytes_per_round()
    )
