"""Write a source's features as a pack, which may travel where its images may not."""

from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.pack import PACK_START, Pack
from adaptctl.data.files import warn_unreadable
from adaptctl.data.site import require_two, sample_site
from adaptctl.encoders.engines import choose_engine
from adaptctl.encoders.features import trunk_features
from adaptctl.outputs import Output
from adaptctl.records import StrPath, digest_of
from adaptctl.settings.profiles import Overrides, adaptation_settings
from adaptctl.tasks.classification.folder import as_classifier
from adaptctl.tasks.classification.source_data import SourceImages
from adaptctl.tasks.table import open_model
from adaptctl.tracking.run import tracked


@dataclass(frozen=True)
class FeaturesResult:
    file: Path
    images: int
    width: int
    labels: bool
    bytes: int
    run_id: str | None


def features(
    model: StrPath,
    data: StrPath,
    out: StrPath,
    *,
    labels: bool = False,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> FeaturesResult:
    """`data` is any folder of images or, with `labels`, one of class folders."""
    folder, data = as_classifier(open_model(Path(model))), Path(data)
    resolved = adaptation_settings(folder.recipe, profile, settings)
    engine = choose_engine(device, resolved.adapt.precision, int8=resolved.model.int8_features)
    output = Output(Path(out), force, [folder.path, data], start=PACK_START)
    weights = folder.weights()
    labelled = SourceImages.read([data], folder, resolved.adapt.max_images) if labels else None
    if labelled:
        files = labelled.files
    else:
        held_out, listed = (
            folder.held_out_digests(),
            sample_site(data, resolved.adapt.max_images, seed, decode=False),
        )
        files = [file for file in listed.files if file.digest not in held_out]

    with output.staged() as work, tracked("features", output.path.name, folder.description.run_id) as run:
        run.params({"labels": labels, "seed": seed, "device": engine.device})
        run.tags(data_fingerprint=digest_of([file.digest for file in files]), output=output.path.resolve())
        found = trunk_features(weights, files, engine)
        warn_unreadable({path: error.cause for path, error in found.unreadable.items()})
        require_two(data, found.files)
        pack = Pack(found.of_every_file(), labelled.labels) if labelled else Pack(found.values, None)
        pack.write(work.result, weights)
        images, width = pack.features.shape
        return FeaturesResult(output.path, images, width, labels, work.result.stat().st_size, run.id)
