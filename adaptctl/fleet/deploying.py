"""Deploying weights at a fleet's site: from its history if it has the file, or else by an export."""

import tempfile
from dataclasses import replace
from pathlib import Path

from adaptctl.artifacts.description import Description, VariantName
from adaptctl.artifacts.layout import DESCRIPTION_FILE, SITE_DATA_FILE, read_model_description
from adaptctl.data.site import SiteRecord
from adaptctl.fleet.following import Consequence, consequence_of
from adaptctl.fleet.history import Model
from adaptctl.fleet.site import FleetSite
from adaptctl.tasks.table import open_model


def file_for(
    site: FleetSite, folder: Path, variant: VariantName, device: str, description: Description | None = None
) -> Model:
    """In the fleet's precision. A file that the site has had is used again, with its measure of drift.

    `description` is the folder's, where it has a decision that is not written yet.
    """
    weights, precision = site.keep_weights(folder, variant), site.history.last_rollout.precision
    for model in (site.history.deployed, *reversed(site.history.models)):
        if model and (model.weights, model.precision) == (weights, precision):
            return model
    from adaptctl.tasks.exporting import export_folder  # onnx is slow to import

    latest = site.place.model / SITE_DATA_FILE
    images = SiteRecord.read(latest) if latest.is_file() else None
    opened = open_model(folder)
    opened = replace(opened, description=description or opened.description).deploying(variant)
    with tempfile.TemporaryDirectory() as scratch:
        file = export_folder(
            opened, Path(scratch, "model.onnx"), precision, device, spare=images, in_fleet=True
        ).file
        return site.keep_file(file, weights)


def prepare(site: FleetSite, description: Description, consequence: Consequence, device: str) -> Model | None:
    """The file to deploy, ready in the store. None if the deployed model stays."""
    deployed, variant = site.history.deployed, consequence.variant
    variants = consequence.events[0].variants or site.history.variants
    if variant is None or (deployed and deployed.weights == variants[variant]):
        return None
    return file_for(site, site.place.model, variant, device, description)


def catch_up(site: FleetSite, device: str) -> None:
    """Carry out what the site's folder says and its history does not yet: a new adaptation, or a decision."""
    if (site.place.model / DESCRIPTION_FILE).is_file():
        description = read_model_description(site.place.model)
        if consequence := consequence_of(site, description):
            model = prepare(site, description, consequence, device)
            site.record(consequence.events, model, consequence.hold, by_user=False)


def pass_over(site: FleetSite) -> None:
    """Note the same without carrying it out, where something newer is about to outdate it."""
    has_folder = (site.place.model / DESCRIPTION_FILE).is_file()
    if consequence := has_folder and consequence_of(site, read_model_description(site.place.model)):
        site.note(consequence.events, consequence.hold)
