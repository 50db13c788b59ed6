"""Taking in a classifier that was made elsewhere: a checkpoint, an ONNX file or a Hugging Face model."""

from contextlib import suppress
from pathlib import Path

from adaptctl.artifacts import layout
from adaptctl.artifacts.drift_references import Reference
from adaptctl.artifacts.source_summary import SourceSummary
from adaptctl.artifacts.weights import Weights
from adaptctl.encoders.engines import choose_engine
from adaptctl.encoders.image_sets import FileSet
from adaptctl.errors import InputError, name_some
from adaptctl.export.traced import with_graph
from adaptctl.runtime.head import Head
from adaptctl.settings.profiles import adaptation_settings
from adaptctl.tasks.classification.drift import describe_source
from adaptctl.tasks.classification.folder import ClassifierFolder, as_classifier, classifier_draft
from adaptctl.tasks.classification.foreign import Taken, from_onnx
from adaptctl.tasks.classification.onnx_files import ChangedFile, carried_model, read_graph
from adaptctl.tasks.classification.source_data import SourceImages
from adaptctl.tasks.importing import Imported, ImportRequest
from adaptctl.tasks.table import open_model

FILE_ENDINGS = (".onnx", ".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar")
"""A name with one of these is a file's, and is never looked up on the hub."""


def import_classifier(request: ImportRequest) -> Imported:
    request.refuse("max_size", cause="is for detectors")
    model, difference = _read(request)
    settings = adaptation_settings(model.recipe, request.profile, request.settings)
    weights, summary, reference, accuracy = (
        with_graph(model.weights()),
        model.summary(),
        model.stored_reference(),
        None,
    )
    if request.source:
        summary, reference, accuracy = _summarise(model, weights, request)
    described = model.description
    draft = classifier_draft(
        described.classes,
        {"source": (weights, model.scoring)},
        summary,
        {"source": reference},
        described.lineage,
    )
    if held_out := model.held_out():
        draft = draft._replace(files={**draft.files, layout.HELD_OUT_FILE: held_out.to_json().encode()})
    return Imported(draft, settings, difference, accuracy)


def _read(request: ImportRequest) -> Taken:
    path = Path(request.weights)
    is_onnx = path.suffix.lower() == ".onnx"
    if request.arch and not (is_onnx or path.is_dir()):
        from adaptctl.tasks.classification.importing_in_torch import from_checkpoint

        return from_checkpoint(request), None
    if request.arch:
        raise InputError(f"{path} has its architecture in it. Leave out --arch.")
    request.refuse("head_activation", cause="is for checkpoints")
    if (path / layout.DESCRIPTION_FILE).is_file():
        return _as_it_is(as_classifier(open_model(path)), request), None
    if not path.is_dir() and path.suffix.lower() in FILE_ENDINGS and not path.is_file():
        raise InputError(f"{path} does not exist.")
    if not path.is_file():
        from adaptctl.tasks.classification.importing_in_torch import from_hub

        return from_hub(request)
    if not is_onnx:
        raise InputError(
            f"{path} is taken for a checkpoint, which does not name its architecture. Give --arch NAME."
        )
    if own := _unchanged(path):
        return _as_it_is(own, request), None
    return from_onnx(request)


def _unchanged(file: Path) -> ClassifierFolder | None:
    """adaptctl's own file, unless another tool has rewritten it."""
    with suppress(ChangedFile):
        return carried_model(read_graph(file), file)
    return None


def _as_it_is(model: ClassifierFolder, request: ImportRequest) -> ClassifierFolder:
    if request.classes or request.stated:
        raise InputError(
            f"{model.path} is adaptctl's own, and has its classes and preprocessing. Leave out those options."
        )
    return model


def _summarise(
    model: ClassifierFolder, weights: Weights, request: ImportRequest
) -> tuple[SourceSummary, Reference | None, float]:
    """Also the accuracy on those images, which shows whether the classes and the preprocessing are right."""
    recipe, classes = model.recipe, model.description.classes
    source = SourceImages.read(request.source, model, recipe.adapt.max_images)
    if missing := sorted(set(range(len(classes))) - set(source.labels.tolist())):
        raise InputError(
            f"--source has no image of {name_some(classes[index] for index in missing)}. "
            "A summary needs every class: add some, or leave out --source."
        )
    images, int8 = FileSet(source.files), recipe.model.int8_features
    engine = choose_engine(request.device, recipe.adapt.precision, int8=int8)
    accuracy = float(
        (Head.of(weights).logits(images.features(weights, engine)).argmax(axis=1) == source.labels).mean()
    )
    return *describe_source(weights, images, source.labels, engine, int8=int8), accuracy
