import math
from types import SimpleNamespace

import pytest
import torch
from scenes import TINY_FROZEN

from adaptctl.artifacts.description import Architecture
from adaptctl.artifacts.weights import differing
from adaptctl.methods.generalization.erm import Erm
from adaptctl.methods.generalization.settings import TrainSettings
from adaptctl.methods.generalization.validation import Labelled, Validation
from adaptctl.methods.losses import diversity, entropy
from adaptctl.methods.settings import Settings
from adaptctl.methods.source_free.settings import ShotSettings
from adaptctl.methods.source_free.shot import Shot, centroid_pseudo_labels, fit_shot
from adaptctl.models.classifier import Classifier, WeightNormLinear
from adaptctl.models.devices import Compute
from adaptctl.models.weights import classifier_of, initial_weights, trunk_of, updated
from adaptctl.settings.loop import Augmentation
from adaptctl.training.inputs import Batch, FeatureInputs, PixelInputs
from adaptctl.training.loop import Trainer

CPU = Compute(torch.device("cpu"), "fp32")


def nine_to_one():
    """A classifier that gives [1, 0] the probabilities 0.9, 0.1, and [0, 1] the reverse."""
    plane = Architecture(
        backbone="none", backbone_options={}, feature_width=2, neck="linear", neck_width=2, dropout=0
    )
    classifier = Classifier(plane, 2, None)
    classifier.hypothesis.load_state_dict({"weight": math.log(9) * torch.eye(2), "bias": torch.zeros(2)})
    return classifier


def run_shot(classifier, inputs, settings, folder):
    task = SimpleNamespace(settings=settings, trainer=Trainer(CPU, 0, folder, lambda metrics, step: None))
    fit_shot(task, classifier, inputs)


def test_information_maximisation_at_its_extremes():
    assert entropy(torch.eye(4)).mean() + diversity(torch.eye(4)) == pytest.approx(-math.log(4), abs=1e-4)
    collapsed = torch.eye(4)[[0, 0, 0]]
    assert entropy(collapsed).mean() + diversity(collapsed) == pytest.approx(0, abs=1e-6)


def test_shots_losses_by_hand():
    objective = Shot(nine_to_one(), FeatureInputs(torch.eye(2)), ShotSettings(), CPU)
    objective.start_epoch(0)
    losses = {
        name: loss.item() for name, loss in objective.losses(Batch(torch.arange(2), torch.eye(2)), 0).items()
    }
    expected = {"entropy": 0.32508, "diversity": -math.log(2), "pseudo_label": -0.3 * math.log(0.9)}
    assert losses == pytest.approx(expected, abs=1e-4)


def test_smoothed_source_loss_by_hand():
    data = Labelled(FeatureInputs(torch.eye(2)), torch.arange(2))
    objective = Erm(nine_to_one(), data, Validation([]), TrainSettings(label_smoothing=0.1, l2=0), CPU)
    loss = objective.losses(Batch(torch.arange(2), torch.eye(2)), 0)["cross_entropy"]
    assert loss.item() == pytest.approx(-0.95 * math.log(0.9) - 0.05 * math.log(0.1))


def test_weight_norm_rows_have_the_length_of_their_gain():
    layer = WeightNormLinear(2, 1)
    layer.load_state_dict(
        {"weight": torch.tensor([[3.0, 4.0]]), "gain": torch.tensor([[10.0]]), "bias": torch.ones(1)}
    )
    assert layer(torch.eye(2)).flatten().tolist() == pytest.approx([7, 9])


EMBEDDINGS = torch.tensor([[9.0, 0], [9, 1], [9, -1], [0, 9], [1, 9], [-1, 9], [-9, -9]])
# The third image lies with the first two but is predicted as class 3; nothing is predicted as class 0.
PREDICTED = 0.96 * torch.eye(4)[[1, 1, 3, 3, 3, 3, 2]] + 0.01


def test_centroids_correct_a_stray_prediction_and_keep_real_class_ids():
    assert centroid_pseudo_labels(EMBEDDINGS, PREDICTED).tolist() == [1, 1, 1, 3, 3, 3, 2]


def test_small_clusters_drop_out_but_never_all():
    assert set(centroid_pseudo_labels(EMBEDDINGS, PREDICTED, min_cluster=1).tolist()) == {1, 3}
    assert set(centroid_pseudo_labels(EMBEDDINGS, PREDICTED, min_cluster=10).tolist()) == {3}


@pytest.mark.parametrize(
    ("backbone", "trainable", "learns", "stays"),
    [
        ("test_vit", "head", "neck.weight", "trunk."),
        ("test_vit", "norm", "blocks.0.norm1.weight", "attn"),
        ("test_vit", "last-blocks", "blocks.4.attn.qkv.weight", "blocks.3."),
        ("test_vit", "all", "patch_embed.proj.weight", "hypothesis"),
        ("test_resnet", "head", "neck.weight", "running_mean"),
        ("test_resnet", "norm", "backbone.bn1.running_mean", "layer1.0.conv"),
        ("test_resnet", "last-blocks", "layer4.0.bn1.running_mean", "layer2."),
    ],
)
def test_each_level_trains_what_it_says(site_images, tmp_path, backbone, trainable, learns, stays):
    changes = {"backbone": backbone, "adapt.trainable": trainable, "adapt.epochs": 1, "adapt.batch_size": 16}
    settings = Settings.load(None, TINY_FROZEN | changes)
    source = initial_weights(settings.model, 3, seed=0)
    site = PixelInputs(sorted(site_images.rglob("*.png"))[::3], source.preprocessing, Augmentation())
    classifier = classifier_of(source, takes_pixels=True)
    run_shot(classifier, site, settings, tmp_path)
    adapted = updated(source, classifier).tensors
    changed = list(differing(adapted, source.tensors))
    assert any(name.endswith(learns) for name in changed)
    assert any(stays in name for name in adapted)
    assert not [name for name in changed if stays in name or name.startswith("hypothesis")]


def test_cached_features_and_pixels_give_the_same_model(site_images, tmp_path):
    settings = Settings.load(None, TINY_FROZEN | {"adapt.epochs": 2})
    source = initial_weights(settings.model, 3, seed=0)
    pixels = PixelInputs(sorted(site_images.rglob("*.png")), source.preprocessing, Augmentation())
    with torch.no_grad():
        features = FeatureInputs(trunk_of(source)(pixels.take(torch.arange(len(pixels)))))
    necks = []
    for inputs in (pixels, features):
        classifier = classifier_of(source, takes_pixels=inputs is pixels)
        run_shot(classifier, inputs, settings, tmp_path)
        necks.append(classifier.neck.weight)
    torch.testing.assert_close(*necks, atol=1e-4, rtol=0)
