"""Labelled boxes as a detector learns from them and is scored on them."""

from collections.abc import Sequence

import torch

from adaptctl.data.frames import Framing
from adaptctl.data.manifest import BoxManifest, BoxSample
from adaptctl.training.frames import LabelledFrames
from adaptctl.training.views import Targets


def labelled_frames(manifest: BoxManifest, classes: Sequence[str], framing: Framing) -> LabelledFrames:
    """The training split, in an order that names and places do not change."""
    samples = sorted(manifest.split("train"), key=lambda sample: sample.digest)
    index = {name: position for position, name in enumerate(classes)}

    def targets(sample: BoxSample) -> Targets:
        objects, ignored = (
            torch.tensor([box[1:5] for box in sample.boxes if box.ignored == wanted]).view(-1, 4)
            for wanted in (False, True)
        )
        return Targets(
            objects, torch.tensor([index[box.label or ""] for box in sample.objects]).long(), ignored
        )

    return LabelledFrames(
        [file.path for file in manifest.files(samples)], framing, list(map(targets, samples))
    )
