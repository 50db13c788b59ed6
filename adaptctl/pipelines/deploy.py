"""Deploy a model at one site of a fleet."""

from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.layout import DESCRIPTION_FILE, read_model_description
from adaptctl.artifacts.lineage import lineage_stage
from adaptctl.errors import InputError, name_some
from adaptctl.fleet.deploying import file_for, pass_over
from adaptctl.fleet.history import Model
from adaptctl.fleet.layout import find_place
from adaptctl.fleet.opening import opened
from adaptctl.fleet.site import FleetSite, by_hand
from adaptctl.records import StrPath
from adaptctl.reports.decisions import show_decision, write_decision
from adaptctl.runtime.model_file import open_model_file
from adaptctl.tracking.run import tracked

SHORTEST_ID = 4


@dataclass(frozen=True)
class DeployResult:
    site: str
    model_id: str
    replaced: str | None
    """The model that was deployed before, if it was another."""
    pinned: bool
    onnx: Path
    run_id: str | None


def deploy(
    fleet: StrPath, site: str, model: StrPath, *, pin: bool = True, device: str = "auto"
) -> DeployResult:
    """`model` is `previous`, `source`, `candidate`, an id from the history, a model folder or an ONNX file.

    With `pin` it stays until the user says otherwise. Without, a later rollout may replace it.
    """
    place = find_place(Path(fleet), site)
    with opened(place) as own:
        pass_over(own)
        before, chosen = own.history.deployed, _find(own, str(model), device)
        has_folder = (place.model / DESCRIPTION_FILE).is_file()
        description = read_model_description(place.model) if has_folder else None
        with tracked("deploy", site, description.run_id if description else None) as run:
            event = by_hand(own.history, chosen, "deployed").replace(run_id=run.id)
            run.tags(site_name=site, model_id=chosen.model_id, verdict=event.verdict, output=place.onnx)
            own.record([event], chosen, "pinned" if pin else None, by_user=True)
            if description:
                stage = lineage_stage("deploy", run, verdict=event.verdict, reasons=event.reasons)
                variant = (
                    own.history.deployed_variant
                    if own.history.deployed_variant in description.variants
                    else "source"
                )
                decided = description.deploying(variant).replace(lineage=[*description.lineage, stage])
                write_decision(place.model, decided)
                show_decision(place.model, decided, run)
    replaced = before.model_id if before and before != chosen else None
    return DeployResult(site, chosen.model_id, replaced, pin, place.onnx, event.run_id)


def _find(site: FleetSite, wanted: str, device: str) -> Model:
    history, folder = site.history, site.place.model
    if wanted == "previous" and history.previous:
        return history.previous
    # Before its first adapted model, a site had only the source.
    word = "source" if wanted == "previous" and history.deployed_variant != "source" else wanted
    by_id = {model.model_id: model for model in history.models}
    variants = {identity: name for name, identity in history.variants.items()}
    found = {one for one in (*by_id, *variants) if len(word) >= SHORTEST_ID and one.startswith(word.lower())}
    if len(found) > 1:
        raise InputError(f"{wanted} is the start of {name_some(sorted(found))}. Give more of the id.")
    if word in ("source", "candidate") and history.variants:
        return file_for(site, folder, "source" if word == "source" else "candidate", device)
    if found:
        identity = found.pop()
        return by_id.get(identity) or file_for(site, folder, variants[identity], device)
    if wanted == "previous":
        raise InputError(f"{site.place.name} has had no other model, so there is none to go back to.")
    if (path := Path(wanted)).is_dir():
        return file_for(site, path, read_model_description(path).deployed, device)
    if path.is_file():
        open_model_file(path, "cpu")
        return site.keep_file(path)
    raise InputError(
        f"{wanted} is no model of {site.place.name}, and no file or folder. Give previous, source, "
        f"candidate, a model folder, or one of these ids: {name_some(reversed(by_id), 10) or 'none yet'}."
    )
