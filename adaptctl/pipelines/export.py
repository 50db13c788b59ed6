"""Write a model's deployed weights as one verified ONNX file."""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from adaptctl import __version__
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.frames import Framing, load_frame
from adaptctl.data.images import Pixels, Preprocessing, load_pixels
from adaptctl.data.site import SiteRecord
from adaptctl.errors import CheckFailed, InputError
from adaptctl.export.agreement import agreement
from adaptctl.export.graph import in_half, trace_classifier, trace_detector
from adaptctl.export.reduced import int8_graphs, is_calibrated
from adaptctl.export.verify import generate_images, largest_difference
from adaptctl.models.folder import DetectorFolder, ModelFolder, open_any_model
from adaptctl.outputs import Output
from adaptctl.pipelines.drift_reference import at_hand, own_images, reference_of
from adaptctl.pipelines.export_images import choose_images, some_readable
from adaptctl.pipelines.recording import lineage_stage, record_settings
from adaptctl.progress import track
from adaptctl.records import StrPath, digest_of, file_digest
from adaptctl.runtime.description import DRIFT_KEY, ID_KEY, ID_LENGTH, ONNX_METADATA_KEY, PRECISION_KEY
from adaptctl.runtime.drift import FEWEST_SUMMARISED, FeatureSummary
from adaptctl.runtime.model_file import ONNX_START
from adaptctl.runtime.predictor import open_either
from adaptctl.tracking.run import tracked
from adaptctl.training.devices import choose_compute

VERIFIED_IMAGES = 12
VERIFIED_IN_A_FLEET = 4
"""The sites differ only in their weights, so the one graph is checked many times over."""
CALIBRATION_IMAGES = 32
COMPARED_IMAGES = 160

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportResult:
    file: Path
    bytes: int
    deployed: str
    verified_on: str
    """`given`, `site`, `source` or `generated` images."""
    images: int
    largest_difference: float
    """Between torch and the fp32 graph, in any probability or score."""
    precision: str
    agreement: float | None
    """For int8 and fp16: the share of labels, or of confident boxes, that are the full model's."""
    drift_images: int
    """Those that the summary for drift was made from; 0 if the file has none."""
    model_id: str
    run_id: str | None


class _Traced(NamedTuple):
    graph: onnx.ModelProto
    verify: Callable[[Path, list[Path]], float]
    in_fp16: Callable[[], onnx.ModelProto]


def precision_of(int8: bool, fp16: bool) -> str:
    if int8 and fp16:
        raise InputError("Give --int8 for a CPU or --fp16 for a GPU, not both.")
    return "int8" if int8 else "fp16" if fp16 else "fp32"


def export_onnx(
    model: StrPath,
    out: StrPath,
    *,
    images: StrPath | None = None,
    int8: bool = False,
    fp16: bool = False,
    device: str = "auto",
    force: bool = False,
) -> ExportResult:
    """The file appears only once it agrees with torch: on `images`, or else on the model's own."""
    folder, given = open_any_model(Path(model)), Path(images) if images else None
    return export_folder(folder, Path(out), precision_of(int8, fp16), device, images=given, force=force)


def export_folder(
    folder: ModelFolder | DetectorFolder,
    out: Path,
    precision: str,
    device: str,
    *,
    images: Path | None = None,
    force: bool = False,
    spare: SiteRecord | None = None,
    in_fleet: bool = False,
) -> ExportResult:
    """`spare` images serve where the model's own are gone. A fleet keeps its files itself, not in MLflow."""
    on_gpu = choose_compute(device, "fp32").device.type == "cuda"
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out} must end in .onnx.")
    output = Output(out, force, [folder.path], start=ONNX_START)
    description = folder.description
    origin, paths = choose_images(folder, images, spare)
    if precision == "int8" and not paths:
        raise InputError(
            "The model's images are not at hand, and int8 must be calibrated on real ones. Give --images."
        )

    with (
        output.staged() as work,
        tracked("export", output.path.name, description.run_id) as run,
        tempfile.TemporaryDirectory() as scratch,
    ):
        if not paths:
            log.warning("The model's images are not at hand; verifying on generated ones. See --images.")
            paths = generate_images(Path(scratch), VERIFIED_IMAGES)
        verified = paths[: VERIFIED_IN_A_FLEET if in_fleet else VERIFIED_IMAGES]
        fingerprint = digest_of(sorted(map(file_digest, verified)))
        record_settings(
            run, folder.settings, deployed=description.deployed, verified_on=origin, precision=precision
        )
        run.tags(data_fingerprint=fingerprint, site_name=description.site_name, output=output.path.resolve())
        traced = (
            _trace_detector(folder, paths)
            if isinstance(folder, DetectorFolder)
            else _trace_classifier(folder)
        )
        stage = lineage_stage("export", run, data_fingerprint=fingerprint)
        described = description.replace(classes=description.labels, lineage=[*description.lineage, stage])
        facts, draft = (
            {ONNX_METADATA_KEY: described.to_json(), ID_KEY: folder.model_id, PRECISION_KEY: "fp32"},
            Path(scratch, output.path.name),
        )
        _write(traced.graph, facts, draft)
        graph, difference, share = traced.graph, traced.verify(draft, verified), None
        if precision != "fp32":
            facts[PRECISION_KEY] = precision
            runs_on = device if on_gpu and precision == "fp16" else "cpu"  # only a GPU can overflow in fp16
            graph, share = _reduce(traced, facts, draft, paths, description.preprocessing, runs_on)
            # Rounding changes answers, and so do the images that int8 was calibrated on.
            rounded = hashlib.sha256(graph.graph.SerializeToString()).hexdigest()
            facts[ID_KEY] = digest_of(folder.model_id, rounded)[:ID_LENGTH]
        summary = _summary_for_drift(folder, graph, draft, precision, paths if images else [], device)
        if summary:
            facts[DRIFT_KEY] = summary.to_json()
        _write(graph, facts, draft)
        shutil.copyfile(draft, work.result)
        size = draft.stat().st_size
        run.metrics(
            {"largest_difference": difference, "bytes": size}
            | ({} if share is None else {"agreement": share})
        )
        if not in_fleet:
            run.model_file(draft, facts[ID_KEY])
    return ExportResult(
        output.path,
        size,
        description.deployed,
        origin,
        len(verified),
        difference,
        precision,
        share,
        summary.images if summary else 0,
        facts[ID_KEY],
        stage.run_id,
    )


def _write(graph: onnx.ModelProto, facts: dict[str, str], file: Path) -> None:
    graph.producer_name, graph.producer_version = "adaptctl", __version__
    onnx.helper.set_model_props(graph, facts)
    file.write_bytes(graph.SerializeToString())


def _trace_classifier(folder: ModelFolder) -> _Traced:
    variant = folder.description.deployed
    weights, scoring = folder.weights(variant), folder.description.variants[variant]
    graph, deployed = trace_classifier(weights, scoring)
    verify = partial(largest_difference, deployed, weights.preprocessing)
    return _Traced(graph, verify, lambda: trace_classifier(weights, scoring, half=True)[0])


def _trace_detector(folder: DetectorFolder, paths: list[Path]) -> _Traced:
    from adaptctl.export.verify_detector import largest_box_difference  # torchvision is slow to import
    from adaptctl.models.detecting import TorchDetector

    weights = folder.weights(folder.description.deployed)
    deployed, example = (
        TorchDetector(weights, torch.device("cpu")),
        load_frame(paths[0], weights.framing).pixels,
    )
    return _Traced(
        trace_detector(deployed.module, example, weights.framing),
        partial(largest_box_difference, deployed),
        lambda: trace_detector(
            in_half(deployed.module, "backbone", "roi_heads.box_head"), example, weights.framing
        ),
    )


def _reduce(
    traced: _Traced,
    facts: dict[str, str],
    draft: Path,
    paths: list[Path],
    wanted: Preprocessing | Framing,
    device: str,
) -> tuple[onnx.ModelProto, float]:
    """The fastest graph that agrees with the full one, which is at `draft`. It takes that one's place."""

    def batches() -> Iterator[Pixels]:
        for path in paths[:CALIBRATION_IMAGES]:
            yield (
                load_frame(path, wanted).pixels if isinstance(wanted, Framing) else load_pixels(path, wanted)
            )[None]

    precision, compared = facts[PRECISION_KEY], paths[-COMPARED_IMAGES:]  # others, where there are enough
    full = [answer for answer, _ in _run(draft, compared, "Running the full model")]
    problem: str | None = "this backbone has no layers that gain from it"
    for reduced in int8_graphs(traced.graph, batches) if precision == "int8" else [traced.in_fp16()]:
        _write(reduced, facts, draft)
        answers = _run(draft, compared, f"Running {precision}", device)
        share, problem = agreement(full, [answer for answer, _ in answers])
        if problem is None:
            return reduced, share
        log.info("Not this %s graph: %s.", precision, problem)
    raise CheckFailed(
        f"In {precision} the model loses too much, so no file was written: {problem}. "
        f"Export without --{precision}."
    )


def _summary_for_drift(
    folder: ModelFolder | DetectorFolder,
    graph: onnx.ModelProto,
    file: Path,
    precision: str,
    given: list[Path],
    device: str,
) -> FeatureSummary | None:
    """In the file's own precision. `given` images stand in only where the model's own are not known."""
    reference = reference_of(folder, device)
    if reference and precision != "int8":
        return reference.summary
    if reference and reference.int8_centre and not is_calibrated(graph):
        return reference.summary.replace(centre=reference.int8_centre)
    paths = some_readable(one.path for one in at_hand(own_images(folder))) or given
    if len(paths) >= FEWEST_SUMMARISED:
        return FeatureSummary.of(np.stack([one for _, one in _run(file, paths, "Summarising for drift")]))
    if reference or not paths:
        log.warning("The images that these weights were made on are not at hand, so drift will be unknown.")
    return None


def _run(file: Path, paths: Sequence[Path], title: str, device: str = "cpu") -> list[tuple[Any, Any]]:
    results = []
    for result in track(open_either(file, device).with_features(paths), title, len(paths)):
        if isinstance(result, UnreadableImage):
            raise result
        results.append(result)
    return results
