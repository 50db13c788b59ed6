"""Score a model folder or an ONNX file on labelled images."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from adaptctl.artifacts.description import Description
from adaptctl.artifacts.source_record import source_manifest
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import (
    MANIFEST_FILE,
    BoxManifest,
    Manifest,
    is_prepared,
    read_manifest,
)
from adaptctl.errors import InputError
from adaptctl.outputs import Output
from adaptctl.records import StrPath
from adaptctl.runtime.model_file import ModelFile, open_model_file
from adaptctl.settings.profiles import Overrides
from adaptctl.tasks.scoring import CONFUSION_FILE
from adaptctl.tasks.table import open_model, task_of
from adaptctl.tracking.run import tracked

if TYPE_CHECKING:
    from adaptctl.tasks.classification.scoring import ValidateResult
    from adaptctl.tasks.detection.scoring import ValidateDetectorResult

SCORES_FILE = "scores.json"


def validate(
    model: StrPath,
    data: StrPath | None = None,
    *,
    held_out_of: StrPath | None = None,
    out: StrPath | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    device: str = "auto",
    force: bool = False,
) -> ValidateResult | ValidateDetectorResult:
    """Score every image of `data` or, without it, the held-out source split.

    An ONNX file records no paths, so `held_out_of` names the model folder or data set that has its split.
    The scores, and a classifier's confusion matrix, go to MLflow, and to the folder `out` if given.
    Of `profile` and `settings`, only what says how to read boxes counts.
    """
    model = Path(model)
    given = [Path(path) for path in (model, data, held_out_of) if path is not None]
    output = Output(Path(out), force, given, [SCORES_FILE, CONFUSION_FILE]) if out else None
    if data is not None and held_out_of is not None:
        raise InputError("Give DATA or --held-out-of, not both.")
    if not model.exists():
        raise InputError(f"{model} does not exist. Give a model folder or an ONNX file.")
    opened = open_model(model) if model.is_dir() else open_model_file(model, device)
    description = opened.description
    scorer = task_of(description).scorer(description, profile, settings)
    manifest = (
        _held_out(Path(held_out_of or model), description)
        if data is None
        else scorer.read(LabelledData([Path(data)]))
    )
    fingerprint = description.lineage[0].data_fingerprint if data is None else manifest.fingerprint
    split = "held-out" if data is None else "all"

    with tracked("validate", model.name, description.run_id) as run, tempfile.TemporaryDirectory() as scratch:
        run.params(
            {"model": model.resolve(), "data": ", ".join(manifest.roots), "split": split, "device": device}
        )
        run.tags(data_fingerprint=fingerprint, site_name=description.site_name)
        source = None
        if isinstance(opened, ModelFile):
            scores = scorer.of_file(opened, manifest)
        else:
            run.settings(opened.settings)
            scores = scorer.of_folder(opened, description.deployed, manifest, device)
            if len(description.variants) > 1:
                is_source = description.deployed == "source"
                of_source = scores if is_source else scorer.of_folder(opened, "source", manifest, device)
                source = of_source.headline()
                run.metrics(of_source.headline("source/"))
        run.metrics(scores.headline())
        unreadable = {} if data is None else manifest.unreadable
        result = type(scorer).result(
            **vars(scores), split=split, source=source, unreadable=unreadable, run_id=run.id
        )
        unnamed = {} if run.is_local else {"unreadable": len(unreadable)}  # file names stay on this machine
        Path(scratch, SCORES_FILE).write_text(json.dumps(asdict(result) | unnamed), encoding="utf-8")
        scorer.draw(scores, Path(scratch))
        run.artifacts(*Path(scratch).iterdir())
        if output:
            Path(scratch, SCORES_FILE).write_text(json.dumps(asdict(result)), encoding="utf-8")
            with output.staged() as work:
                for file in Path(scratch).iterdir():
                    (work.result / file.name).write_bytes(file.read_bytes())
    return result


def _held_out(holder: Path, description: Description) -> Manifest | BoxManifest:
    """The holder's manifest, cut down to its held-out split."""
    manifest = read_manifest(holder / MANIFEST_FILE) if is_prepared(holder) else source_manifest(holder)
    if manifest is None:
        raise InputError(
            f"{holder} does not record a held-out split. Give labelled DATA or, with --held-out-of, "
            "the source model's folder or its data set."
        )
    if manifest.fingerprint != description.lineage[0].data_fingerprint:
        raise InputError(f"The model was not trained on the images that {holder} lists. Give them as DATA.")
    manifest = manifest.replace(samples=manifest.split("held-out"))
    if not manifest.samples:
        raise InputError(f"{holder} has no held-out images. Give labelled DATA.")
    manifest.check_unchanged("Restore the held-out split, or give labelled DATA.")
    return manifest
