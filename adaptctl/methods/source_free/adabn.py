"""AdaBN (Li et al. 2016): replace BatchNorm's statistics with the site's. Nothing is trained."""

import torch

from adaptctl.errors import InputError
from adaptctl.methods.interface import Outcome, Setup
from adaptctl.models.classifier import Classifier, batch_norms
from adaptctl.progress import track
from adaptctl.training.inputs import BatchStream


def require_batch_norm(classifier: Classifier) -> None:
    if not batch_norms(classifier):
        raise InputError("adabn cannot act on this model, which has no BatchNorm layers. Use --method auto.")


def adabn(setup: Setup) -> Outcome:
    compute = setup.trainer.compute
    classifier = setup.classifier.to(compute.device).eval()
    layers = batch_norms(classifier)
    stream = BatchStream(setup.inputs, setup.settings.adapt.batch_size, setup.trainer.seed, compute.device)
    seen = 0
    for number in track(range(stream.per_epoch), "Estimating statistics", stream.per_epoch, "batches"):
        batch = stream[number]
        seen += len(batch.indices)
        for layer in layers:
            layer.train()
            layer.momentum = len(batch.indices) / seen  # a running mean in which every image weighs the same
        with torch.no_grad(), compute.autocast():
            classifier(batch.inputs)
    classifier.eval()
    return Outcome()
