"""The training algorithms: their losses against worked values, and each from data to an ONNX file."""

import math

import numpy as np
import pytest
import torch
from interrupts import interrupt_at
from objectives import BATCH, CPU, FEATURES, NINE, objective
from PIL import Image

import adaptctl
from adaptctl.methods import losses
from adaptctl.methods.generalization.swad import SwadSearch, Valley
from adaptctl.methods.generalization.table import BUILT_IN
from adaptctl.settings.loop import Augmentation
from adaptctl.tasks.table import open_model
from adaptctl.training.augment import random_crop, random_view
from adaptctl.training.inputs import Batch, DomainStream, FeatureInputs
from adaptctl.training.optimizers import make_optimizer

EASY, HARD = -math.log(0.9), -math.log(0.1)


def terms(algorithm, done=0, batch=BATCH):
    algorithm.start_step(done, make_optimizer(algorithm, algorithm.settings))
    return {name: value.item() for name, value in algorithm.losses(batch, 0).items()}


def test_irm_by_hand_with_its_weight_of_one_before_the_jump():
    irm = objective("IRM", irm_lambda=7, irm_penalty_anneal_iters=3)
    penalty = ((0.1 * NINE) ** 2 + (0.9 * NINE) ** 2) / 2
    assert terms(irm, 2) == pytest.approx({"cross_entropy": (EASY + HARD) / 2, "penalty": penalty})
    assert terms(irm, 3)["penalty"] == pytest.approx(7 * penalty)


def test_irms_slope_is_the_derivative_in_a_factor_on_the_logits():
    logits, labels, factor = (
        torch.randn(1, 7, 3),
        torch.randint(3, (1, 7)),
        torch.ones((), requires_grad=True),
    )
    even, odd = (
        torch.autograd.grad(
            torch.nn.functional.cross_entropy(factor * logits[0, at::2], labels[0, at::2]), factor
        )[0]
        for at in (0, 1)
    )
    torch.testing.assert_close(losses.irm_penalty(logits, labels), even * odd)


def test_adam_forgets_at_the_jump_alone():
    vrex = objective("VREx", vrex_penalty_anneal_iters=2)
    optimizer = make_optimizer(vrex, vrex.settings)
    sum(vrex.losses(BATCH, 0).values()).backward()
    optimizer.step()
    vrex.start_step(1, optimizer)
    assert optimizer.state
    vrex.start_step(2, optimizer)
    assert not optimizer.state


def test_vrex_and_group_dro_by_hand():
    assert terms(objective("VREx"), 500)["penalty"] == pytest.approx(10 * ((HARD - EASY) / 2) ** 2)
    dro = objective("GroupDRO", groupdro_eta=0.5)
    assert terms(dro)["cross_entropy"] == pytest.approx(0.25 * EASY + 0.75 * HARD)  # weights 1 to 9^0.5
    assert terms(dro)["cross_entropy"] == pytest.approx(0.1 * EASY + 0.9 * HARD)


def test_mmd_with_domainbeds_kernels_and_coral_by_hand():
    gammas = (0.001, 0.01, 0.1, 1, 10, 100, 1000)
    expected = 2 * sum(1 - math.exp(-4 * gamma) for gamma in gammas)
    assert losses.mmd(torch.zeros(2, 1), torch.full((3, 1), 2.0), gammas).item() == pytest.approx(expected)
    apart = Batch(torch.arange(4), torch.tensor([[0.0, 0], [0, 0], [2, 0], [2, 0]]))
    penalties = [terms(objective(name, mmd_gamma=3), batch=apart)["penalty"] for name in ("MMD", "CORAL")]
    assert penalties == pytest.approx([3 * expected, 3 * 2**2 / 2])


def test_the_squared_loss_by_hand():
    right, wrong = (NINE / 10 - 1) ** 2, (NINE / 10) ** 2 + 1
    assert terms(objective("ERM", {"loss": "squared"})) == pytest.approx({"squared": (right + wrong) / 2})


def test_mixup_blends_inputs_and_losses_alike(monkeypatch):
    # Each image takes in a quarter of one of the other class, so its own class gets 9^0.5 to 1.
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda self, shape: torch.full(shape, 0.75))
    loss = terms(objective("Mixup"), batch=Batch(torch.arange(4), FEATURES[[0, 1, 0, 1]]))["cross_entropy"]
    assert loss == pytest.approx(-0.75 * math.log(0.75) - 0.25 * math.log(0.25))


@pytest.mark.parametrize("name", ["DANN", "CDANN"])
def test_the_identifier_and_the_classifier_take_turns(name):
    moved = []
    for done in range(6):
        dann = objective(name, d_steps_per_g_step=2, grad_penalty=1)
        dann.step = done
        sum(dann.losses(BATCH, 0).values()).backward()
        moved.append({key.split(".")[0] for key, value in dann.named_parameters() if value.grad is not None})
    assert moved == [{"adversary"}, {"classifier"}, {"adversary"}] * 2


def test_dann_minimises_the_identifiers_loss_negated():
    dann = objective("DANN", **{"lambda": 3})
    assert terms(dann, 0)["confusion"] == pytest.approx(-3 * terms(dann, 1)["identifier"])


@pytest.mark.parametrize(
    ("curve", "span", "ended"),
    [
        ([9, 8, 7, 6], None, False),
        ([9, 5, 2, 3, 4, 3], [2, 3, 4, 5], False),  # the threshold is 3.9, and 4 comes down again
        ([9, 2, 3, 4, 5], [1, 2], True),
    ],
)
def test_swad_averages_the_valley(curve, span, ended):
    valley = Valley(1, SwadSearch(n_tolerance=2))
    for index, loss in enumerate(curve):
        valley.add(torch.tensor([float(index)]), loss)
    mean = valley.mean()
    assert (None if mean is None else mean.item(), valley.has_ended) == (span and np.mean(span), ended)


def test_a_step_takes_as_many_images_from_each_domain():
    domains = torch.tensor([1] * 50 + [0] * 2 + [2] * 9)
    stream = DomainStream(FeatureInputs(torch.zeros(61, 1)), domains, 4, 0, CPU.device)
    assert domains[stream[5].indices].tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert len(torch.cat([stream[number].indices for number in range(200)]).unique()) == 61


def test_photo_views_keep_most_of_the_image_and_sometimes_lose_colour():
    ramp = Image.fromarray(np.tile(np.arange(200, dtype=np.uint8), (200, 1))).convert("RGB")
    widths = [np.ptp(random_crop(ramp, 50, 0.7, np.random.default_rng(seed))) / 200 for seed in range(100)]
    assert 0.68 < min(widths) < 0.8 < 0.95 < max(widths)
    orange = torch.tensor([200, 100, 20], dtype=torch.uint8).expand(300, 4, 4, 3)
    views = random_view(orange, 4, Augmentation(jitter=0.3, grey=0.1), torch.Generator().manual_seed(0))[
        :, 0, 0
    ]
    assert 15 < (views[:, 0] == views[:, 2]).logical_and(views[:, 0] == views[:, 1]).sum() < 45
    assert len(views.unique(dim=0)) > 250


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_algorithm_learns_resumes_adapts_and_exports(monkeypatch, domain_tree, tmp_path, name):
    def train(out):
        settings = {"steps": 40, "batch_size": 6, "augment.rotate": 0, "augment.pad": 0}
        domains = sorted(domain_tree.iterdir())
        hparams = {"irm_lambda": 1, "vrex_lambda": 1, "lambda": 0.1, "swad_segment": 4}
        return adaptctl.train(
            domains, tmp_path / out, algorithm=name, hparams=hparams, profile="digits", settings=settings
        )

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, BUILT_IN[name], 17)
        train("resumed")
    resumed, unbroken = train("resumed"), train("unbroken")
    assert open_model(resumed.model).model_id == open_model(unbroken.model).model_id
    assert unbroken.accuracy > 0.6
    adapted = adaptctl.adapt(unbroken.model, domain_tree / "fog", tmp_path / "site", settings={"steps": 2})
    assert adaptctl.export_onnx(adapted.model, tmp_path / "site.onnx").largest_difference < 1e-4


def test_one_domain_is_said_to_be_plain_erm(cli, domain_tree, tmp_path):
    options = ["--out", tmp_path / "m", "--profile", "digits", "--steps", 2, "--algorithm", "coral"]
    assert "with one it is plain ERM" in cli("train", domain_tree / "day", *options).err


def test_glare_takes_contrast_and_lifts_the_black():
    pixels = torch.zeros(200, 8, 8, 3, dtype=torch.uint8)
    pixels[:, 4, 4] = 255
    views = random_view(pixels, 8, Augmentation(glare=0.6), torch.Generator().manual_seed(0)).float()
    contrast = (views[:, 4, 4, 0] - (views[:, 4, 3, 0] + views[:, 4, 5, 0]) / 2) / 255
    assert (contrast.min(), contrast.max()) == pytest.approx((0.4, 1), abs=0.02)
    assert views[:, 0, 0].mean() == pytest.approx(0.3 * 127.5, abs=5)
