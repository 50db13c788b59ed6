"""Write a model's deployed weights as one verified ONNX file."""

import logging
import random
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import onnx
import torch

from adaptctl import __version__
from adaptctl.data.frames import Framing, load_frame
from adaptctl.data.images import Preprocessing, UnreadableImage, load_pixels
from adaptctl.data.site import SiteRecord, list_images
from adaptctl.errors import InputError
from adaptctl.export.graph import trace, trace_detector
from adaptctl.export.verify import generate_images, largest_difference
from adaptctl.models.folder import DetectorFolder, ModelFolder, open_any_model
from adaptctl.models.layout import SITE_DATA_FILE
from adaptctl.outputs import Output
from adaptctl.pipelines.recording import lineage_stage, record_settings
from adaptctl.records import StrPath, digest_of, file_digest
from adaptctl.runtime.classifier import FEATURES, PROBABILITIES
from adaptctl.runtime.description import ONNX_METADATA_KEY
from adaptctl.runtime.detector import OUTPUTS
from adaptctl.tracking.run import tracked

VERIFIED_IMAGES = 12
Verifier = Callable[[Path, list[Path]], float]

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
    """Between torch and the file, in any probability or score."""
    run_id: str | None


def export_onnx(
    model: StrPath, out: StrPath, *, images: StrPath | None = None, force: bool = False
) -> ExportResult:
    """The file appears only once it agrees with torch: on `images`, or else on the model's own."""
    folder = open_any_model(Path(model))
    if Path(out).suffix.lower() != ".onnx":
        raise InputError(f"--out {out} must end in .onnx.")
    output = Output(Path(out), force, [folder.path])
    description = folder.description
    origin, paths = _verification_images(folder, Path(images) if images else None)

    with (
        output.staged() as work,
        tracked("export", output.path.name, description.run_id) as run,
        tempfile.TemporaryDirectory() as scratch,
    ):
        if not paths:
            log.warning("The model's images are not at hand; verifying on generated ones. See --images.")
            paths = generate_images(Path(scratch), VERIFIED_IMAGES)
        fingerprint = digest_of(sorted(map(file_digest, paths)))
        record_settings(run, folder.settings, deployed=description.deployed, verified_on=origin)
        run.tags(data_fingerprint=fingerprint, site_name=description.site_name, output=output.path.resolve())
        graph, verify = (
            _trace_detector(folder, paths)
            if isinstance(folder, DetectorFolder)
            else _trace_classifier(folder)
        )
        stage = lineage_stage("export", run, data_fingerprint=fingerprint)
        described = description.replace(classes=description.labels, lineage=[*description.lineage, stage])
        graph.producer_name, graph.producer_version = "adaptctl", __version__
        onnx.helper.set_model_props(graph, {ONNX_METADATA_KEY: described.to_json()})
        work.result.write_bytes(graph.SerializeToString())
        difference = verify(work.result, paths)
        size = work.result.stat().st_size
        run.metrics({"largest_difference": difference, "bytes": size})
        under_its_name = Path(scratch, output.path.name)
        under_its_name.write_bytes(work.result.read_bytes())
        run.artifacts(under_its_name)
    return ExportResult(output.path, size, description.deployed, origin, len(paths), difference, stage.run_id)


def _trace_classifier(folder: ModelFolder) -> tuple[onnx.ModelProto, Verifier]:
    variant, preprocessing = folder.description.deployed, folder.description.preprocessing
    deployed = folder.weights(variant).calibrated(folder.description.variants[variant], takes_pixels=True)
    graph = trace(deployed, preprocessing.size, [PROBABILITIES, FEATURES])
    return graph, partial(largest_difference, deployed, preprocessing)


def _trace_detector(folder: DetectorFolder, paths: list[Path]) -> tuple[onnx.ModelProto, Verifier]:
    from adaptctl.export.verify_detector import largest_box_difference  # torchvision is slow to import
    from adaptctl.models.detecting import TorchDetector

    weights = folder.weights(folder.description.deployed)
    deployed = TorchDetector(weights, torch.device("cpu"))
    graph = trace_detector(deployed.module, load_frame(paths[0], weights.framing).pixels, OUTPUTS)
    return graph, partial(largest_box_difference, deployed)


def _verification_images(folder: ModelFolder | DetectorFolder, given: Path | None) -> tuple[str, list[Path]]:
    def some_readable(paths: Iterable[Path]) -> list[Path]:
        shuffled = list(paths)
        random.Random(0).shuffle(shuffled)
        readable = (path for path in shuffled if _is_readable(path, folder.description.preprocessing))
        return list(islice(readable, VERIFIED_IMAGES))

    if given:
        root, names = list_images(given)
        if paths := some_readable(root / name for name in names):
            return "given", paths
        raise InputError(f"No image in {given} can be read. Give another --images.")
    if (folder.path / SITE_DATA_FILE).is_file():
        site = SiteRecord.read(folder.path / SITE_DATA_FILE)
        if paths := some_readable(Path(site.root, name) for name in site.paths):
            return "site", paths
    manifest = folder.source_data()
    paths = (
        some_readable(Path(manifest.roots[s.domain], s.path) for s in manifest.samples) if manifest else []
    )
    return "source" if paths else "generated", paths


def _is_readable(path: Path, preprocessing: Preprocessing | Framing) -> bool:
    try:
        if isinstance(preprocessing, Framing):
            load_frame(path, preprocessing)
        else:
            load_pixels(path, preprocessing)
    except UnreadableImage:
        return False
    return True
