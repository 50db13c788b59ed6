"""A model that is about to be written, and the writing of its folder."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.numpy import save

from adaptctl.artifacts import layout
from adaptctl.artifacts.description import Description, Scoring, Stage, Variant, VariantName
from adaptctl.artifacts.drift_references import Reference, References
from adaptctl.artifacts.folder import StoredSettings
from adaptctl.artifacts.weights import Arrays, differing
from adaptctl.settings.profiles import Profile


class Scored(NamedTuple):
    """A variant that is about to be written."""

    tensors: Arrays
    scoring: Scoring = Scoring()


class Draft(NamedTuple):
    description: Description
    """With the lineage so far, and the source's preprocessing. Writing lists its variants."""
    variants: Mapping[VariantName, Scored]
    files: Mapping[str, bytes] = {}
    """The folder's further files, by name."""
    references: Mapping[VariantName, Reference | None] = {}

    @property
    def deployed_before(self) -> VariantName:
        return "current" if "current" in self.variants else "source"


def write_model(
    folder: Path,
    draft: Draft,
    stage: Stage,
    settings: Profile,
    recipe: Profile | None = None,
    deployed: VariantName = "source",
) -> Description:
    description = draft.description.replace(
        variants=_write_variants(folder, draft.variants), lineage=[*draft.description.lineage, stage]
    ).deploying(deployed)
    for name, content in draft.files.items():
        (folder / name).write_bytes(content)
    known = {name: reference for name, reference in draft.references.items() if reference}
    References(variants=known).write(folder / layout.DRIFT_FILE)
    StoredSettings[Any](settings=settings, recipe=recipe or settings).write(folder / layout.SETTINGS_FILE)
    description.write(folder / layout.DESCRIPTION_FILE)
    return description


def _write_variants(folder: Path, variants: Mapping[VariantName, Scored]) -> dict[VariantName, Variant]:
    """Beside the source's weights, only the tensors that differ from them are stored."""
    written = {}
    for name, (tensors, scoring) in variants.items():
        # Not save_file, which would ignore the umask, and hide the file from other users.
        stored = save(tensors if name == "source" else differing(tensors, variants["source"].tensors))
        (folder / layout.weights_file(name)).write_bytes(stored)
        written[name] = Variant(sha256=hashlib.sha256(stored).hexdigest(), **dict(scoring))
    return written


def without_paths(settings: Any) -> Any:
    """For a model that leaves this machine: where the initial weights lay is no business of the site's."""
    model = settings.model
    scheme, colon, place = model.backbone.partition(":")
    backbone = f"{scheme}{colon}{Path(place).name}" if scheme == "local-dir" else model.backbone
    return settings.replace(model=model.replace(backbone=backbone, weights=Path(model.weights).name))
