"""Write a model's deployed weights as one verified ONNX file."""

import logging
import random
import tempfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import onnx

from adaptctl import __version__
from adaptctl.data.files import ImageFile
from adaptctl.data.images import Preprocessing, UnreadableImage, try_load_pixels
from adaptctl.data.site import SiteRecord, list_images
from adaptctl.errors import InputError
from adaptctl.export.graph import trace
from adaptctl.export.verify import generate_images, largest_difference
from adaptctl.models.folder import ModelFolder, open_model
from adaptctl.models.layout import SITE_DATA_FILE
from adaptctl.outputs import Output
from adaptctl.pipelines.recording import lineage_stage, record_settings
from adaptctl.records import StrPath, digest_of, file_digest
from adaptctl.runtime.classifier import FEATURES, PROBABILITIES
from adaptctl.runtime.description import ONNX_METADATA_KEY
from adaptctl.tracking.run import tracked

VERIFIED_IMAGES = 12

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
    """Between torch and the file, in any probability."""
    run_id: str | None


def export_onnx(
    model: StrPath, out: StrPath, *, images: StrPath | None = None, force: bool = False
) -> ExportResult:
    """The file appears only once it agrees with torch: on `images`, or else on the model's own."""
    folder = open_model(Path(model))
    if Path(out).suffix.lower() != ".onnx":
        raise InputError(f"--out {out} must end in .onnx.")
    output = Output(Path(out), force, [folder.path])
    description = folder.description
    weights = folder.weights(description.deployed)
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
        deployed = folder.calibrated(description.deployed, weights, takes_pixels=True)
        graph = trace(deployed, description.preprocessing.size, [PROBABILITIES, FEATURES])
        stage = lineage_stage("export", run, data_fingerprint=fingerprint)
        described = description.replace(classes=description.labels, lineage=[*description.lineage, stage])
        graph.producer_name, graph.producer_version = "adaptctl", __version__
        onnx.helper.set_model_props(graph, {ONNX_METADATA_KEY: described.to_json()})
        work.result.write_bytes(graph.SerializeToString())
        difference = largest_difference(deployed, description.preprocessing, work.result, paths)
        size = work.result.stat().st_size
        run.metrics({"largest_difference": difference, "bytes": size})
        under_its_name = Path(scratch, output.path.name)
        under_its_name.write_bytes(work.result.read_bytes())
        run.artifacts(under_its_name)
    return ExportResult(output.path, size, description.deployed, origin, len(paths), difference, stage.run_id)


def _verification_images(folder: ModelFolder, given: Path | None) -> tuple[str, list[Path]]:
    preprocessing = folder.description.preprocessing
    if given:
        root, names = list_images(given)
        if paths := _some_readable([root / name for name in names], preprocessing):
            return "given", paths
        raise InputError(f"No image in {given} can be read. Give another --images.")
    if (folder.path / SITE_DATA_FILE).is_file():
        site = SiteRecord.read(folder.path / SITE_DATA_FILE)
        if paths := _some_readable([Path(site.root, name) for name in site.paths], preprocessing):
            return "site", paths
    manifest = folder.source_data()
    files: list[ImageFile] = manifest.files(manifest.samples) if manifest else []
    paths = _some_readable([file.path for file in files], preprocessing)
    return "source" if paths else "generated", paths


def _some_readable(paths: list[Path], preprocessing: Preprocessing) -> list[Path]:
    random.Random(0).shuffle(paths)
    readable = (
        path for path in paths if not isinstance(try_load_pixels(path, preprocessing), UnreadableImage)
    )
    return list(islice(readable, VERIFIED_IMAGES))
