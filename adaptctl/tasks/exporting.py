"""From a model's deployed weights to one verified ONNX file, for either task."""

import hashlib
import logging
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from adaptctl.arrays import Floats, unit_length
from adaptctl.artifacts.description import (
    DRIFT_KEY,
    ID_KEY,
    ID_LENGTH,
    ONNX_METADATA_KEY,
    ONNX_START,
    PRECISION_KEY,
)
from adaptctl.artifacts.drift_references import Reference
from adaptctl.artifacts.feature_summary import FEWEST_SUMMARISED, FeatureSummary
from adaptctl.artifacts.folder import AnyFolder
from adaptctl.artifacts.lineage import lineage_stage
from adaptctl.data.files import at_hand
from adaptctl.data.images import all_readable
from adaptctl.data.site import SiteRecord
from adaptctl.encoders.engines import choose_engine
from adaptctl.errors import CheckFailed, InputError
from adaptctl.export.agreement import Agreement
from adaptctl.export.graph_file import GraphFile
from adaptctl.export.images import choose_images, generate_images, some_readable
from adaptctl.export.reduced import is_calibrated
from adaptctl.outputs import Output
from adaptctl.progress import track
from adaptctl.records import digest_of, file_digest
from adaptctl.runtime.model_file import open_model_file
from adaptctl.tasks.table import task_of
from adaptctl.tracking.run import tracked

VERIFIED_IMAGES = 12
VERIFIED_IN_A_FLEET = 4
"""The sites differ only in their weights, so the one graph is checked many times over."""
MOST_IMAGES = 256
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
    """Between the model and the fp32 file, in any probability or score."""
    precision: str
    agreement: float | None
    """For int8 and fp16: the share of labels, or of confident boxes, that are the full model's."""
    drift_images: int
    """Those that the summary for drift was made from; 0 if the file has none."""
    model_id: str
    run_id: str | None


class Exporter(ABC):
    """What differs between the tasks."""

    @abstractmethod
    def graph(self) -> onnx.ModelProto:
        """In fp32."""

    @abstractmethod
    def verify(self, file: Path, images: Sequence[Path]) -> float:
        """The largest difference from the model's own answers. Raises if that is beyond rounding."""

    @abstractmethod
    def reduced(
        self, graph: onnx.ModelProto, precision: str, images: Sequence[Path]
    ) -> Iterator[onnx.ModelProto]:
        """From the fastest to the most exact. int8 is calibrated on `images`."""

    @staticmethod
    @abstractmethod
    def agreement(full: Sequence[Any], reduced: Sequence[Any]) -> Agreement: ...

    @abstractmethod
    def reference(self) -> Reference | None: ...

    def carried(
        self, graph: onnx.ModelProto, reference: Reference | None, rounding: Floats | None
    ) -> dict[str, str]:
        """Metadata from which the file can be adapted again."""
        return {}

    def check_whole(self, graph: onnx.ModelProto, file: Path) -> None:  # noqa: B027
        """That the finished graph opens as the model that it was made from. It may be used up."""


def precision_of(int8: bool, fp16: bool) -> str:
    if int8 and fp16:
        raise InputError("Give --int8 for a CPU or --fp16 for a GPU, not both.")
    return "int8" if int8 else "fp16" if fp16 else "fp32"


def export_folder(
    folder: AnyFolder,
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
    on_gpu = choose_engine(device, "fp32", int8=False).device.startswith("cuda")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out} must end in .onnx.")
    output, description = Output(out, force, [folder.path], start=ONNX_START), folder.description

    with (
        output.staged() as work,
        tracked("export", output.path.name, description.run_id) as run,
        tempfile.TemporaryDirectory() as scratch,
    ):
        needed = VERIFIED_IMAGES if precision == "fp32" and not images else MOST_IMAGES
        origin, paths = choose_images(folder, images, spare, needed)
        if precision == "int8" and not paths:
            raise InputError(
                "The model's images are not at hand, and int8 must be calibrated on real ones. Give --images."
            )
        if not paths:
            log.warning("The model's images are not at hand; verifying on generated ones. See --images.")
            paths = generate_images(Path(scratch), VERIFIED_IMAGES)
        verified = paths[: VERIFIED_IN_A_FLEET if in_fleet else VERIFIED_IMAGES]
        fingerprint = digest_of(sorted(map(file_digest, verified)))
        run.settings(folder.settings, deployed=description.deployed, verified_on=origin, precision=precision)
        run.tags(data_fingerprint=fingerprint, site_name=description.site_name, output=output.path.resolve())

        exporter = task_of(description).exporter(folder, device)
        described = description.replace(classes=description.labels)
        facts = {ONNX_METADATA_KEY: described.to_json(), ID_KEY: folder.model_id, PRECISION_KEY: "fp32"}
        file = GraphFile(exporter.graph(), work.result, facts)
        difference, reference = exporter.verify(file.path, verified), exporter.reference()
        share = rounding = None
        if precision != "fp32":
            facts[PRECISION_KEY] = precision
            runs_on = device if on_gpu and precision == "fp16" else "cpu"  # only a GPU can overflow in fp16
            file, share, rounding = _reduce(exporter, file, facts, paths, runs_on)
            # Rounding changes answers, and so do the images that int8 was calibrated on.
            rounded = hashlib.sha256(file.graph.graph.SerializeToString()).hexdigest()
            facts[ID_KEY] = digest_of(folder.model_id, rounded)[:ID_LENGTH]
        summary = _summary_for_drift(folder, reference, file, precision, paths if images else [])
        if summary:
            facts[DRIFT_KEY] = summary.to_json()
        facts |= exporter.carried(file.graph, reference, rounding)
        stage = lineage_stage("export", run, data_fingerprint=fingerprint)
        facts[ONNX_METADATA_KEY] = described.replace(lineage=[*description.lineage, stage]).to_json()
        file.restate(facts)
        exporter.check_whole(file.graph, output.path)
        size = file.path.stat().st_size
        run.metrics(
            {"largest_difference": difference, "bytes": size}
            | ({} if share is None else {"agreement": share})
        )
        if not in_fleet:
            run.model_file(work.result, output.path.name, facts[ID_KEY])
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


def _reduce(
    exporter: Exporter, file: GraphFile, facts: dict[str, str], paths: list[Path], device: str
) -> tuple[GraphFile, float, Floats]:
    """The fastest graph that agrees with the full one in `file`, and takes its place.

    With it come the share of the same answers, and how far it moves the mean of unit-length features.
    """
    precision, compared = facts[PRECISION_KEY], paths[-COMPARED_IMAGES:]  # others, where there are enough
    full, exact = _run(file.path, compared, "Running the full model")
    problem: str | None = "this backbone has no layers that gain from it"
    for graph in exporter.reduced(file.graph, precision, paths[:CALIBRATION_IMAGES]):
        reduced = GraphFile(graph, file.path, facts)
        answers, rounded = _run(reduced.path, compared, f"Running {precision}", device)
        share, problem = exporter.agreement(full, answers)
        if problem is None:
            return reduced, share, (unit_length(rounded) - unit_length(exact)).mean(axis=0)
        log.info("Not this %s graph: %s.", precision, problem)
    raise CheckFailed(
        f"In {precision} the model loses too much, so no file was written: {problem}. "
        f"Export without --{precision}."
    )


def _summary_for_drift(
    folder: AnyFolder, reference: Reference | None, file: GraphFile, precision: str, given: list[Path]
) -> FeatureSummary | None:
    """In the file's own precision. `given` images stand in only where the model's own are not known."""
    if reference and precision != "int8":
        return reference.summary
    if reference and reference.int8_centre and not is_calibrated(file.graph):
        return reference.in_int8()
    paths = some_readable((one.path for one in at_hand(folder.own_images())), MOST_IMAGES) or given
    if len(paths) >= FEWEST_SUMMARISED:
        return FeatureSummary.of(_run(file.path, paths, "Summarising for drift")[1])
    if reference or not paths:
        log.warning("The images that these weights were made on are not at hand, so drift will be unknown.")
    return None


def _run(file: Path, paths: Sequence[Path], title: str, device: str = "cpu") -> tuple[list[Any], Floats]:
    """Its answers, and the features."""
    opened = open_model_file(file, device)
    results = all_readable(
        track(task_of(opened.description).runner(opened).with_features(paths), title, len(paths))
    )
    return [answer for answer, _ in results], np.stack([features for _, features in results])
