"""The mathematics of detectors and of TDD, against worked values."""

import math

import numpy as np
import pytest
import torch
from torchvision.ops import MultiScaleRoIAlign

from adaptctl.data.manifest import Box, BoxSample
from adaptctl.methods.detection.perceiver import Perceiver, pair_geometry
from adaptctl.methods.detection.pseudo_labels import PseudoLabeller
from adaptctl.methods.detection.settings import DetectorAdaptSettings, DetectorLoopSettings
from adaptctl.methods.losses import focal
from adaptctl.metrics.average_precision import score_boxes
from adaptctl.models.detector import Detections
from adaptctl.models.settings import DetectorModelSettings
from adaptctl.runtime.detector import Found
from adaptctl.tasks.detection.sizing import sized
from adaptctl.training.pooling import pool_regions
from adaptctl.training.restyling import fourier_transfer, strong_view
from adaptctl.training.views import Targets, View, random_view


def noise(seed, *shape, low=90, high=160):
    return torch.randint(low, high, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


def test_focal_loss():
    logits = torch.tensor([[0.25, 0.75]]).log()
    assert focal(logits, torch.tensor([1]), 1.5).item() == pytest.approx(0.125 * -math.log(0.75))
    assert focal(logits, torch.tensor([0]), 0).item() == pytest.approx(math.log(4))


def test_fourier_transfer_swaps_the_low_amplitudes_and_nothing_else():
    source, site = noise(0, 3, 40, 61), noise(1, 3, 40, 61, low=60, high=120)
    assert torch.equal(fourier_transfer(source, source, 0.1), source)
    result, own, style = (
        torch.fft.fft2(one.float()) for one in (fourier_transfer(source, site, 0.1), source, site)
    )
    down, across = (torch.fft.fftfreq(side, 1 / side).round().abs() <= 4 for side in (40, 61))
    expected = torch.where(down[:, None] & across, torch.polar(style.abs(), own.angle()), own)
    assert (torch.fft.ifft2(result - expected)).abs().max() <= 0.501
    shifted = fourier_transfer(source, noise(1, 3, 25, 90, low=60, high=120), 0).float()
    assert shifted.mean().item() == pytest.approx(89.5, abs=1)


def test_pair_geometry():
    geometry = pair_geometry(torch.tensor([[0.0, 0, 9, 19]]), torch.tensor([[10.0, 0, 29, 19]]))[0, 0]
    relations = [math.log(1.501), math.log(0.001), math.log(0.5), 0]
    angles = [100 * relation / 1000 ** (n / 8) for relation in relations for n in range(8)]
    assert geometry.tolist() == pytest.approx([*map(math.sin, angles), *map(math.cos, angles)], abs=1e-3)


def test_the_perceiver_is_the_papers_equation():
    torch.manual_seed(0)
    perceiver, asking, answering, geometry = (
        Perceiver(32),
        torch.randn(3, 32),
        torch.randn(5, 32),
        torch.randn(3, 5, 64),
    )
    query, key, value = perceiver.query(asking), perceiver.key(answering), perceiver.value(answering)
    heads = []
    for head in range(16):
        own = slice(2 * head, 2 * head + 2)
        weights = (perceiver.geometry(geometry)[..., head].relu() + 1e-6) * (
            query[:, own] @ key[:, own].T / 2**0.5
        ).exp()
        heads.append(weights / weights.sum(dim=1, keepdim=True) @ value[:, own])
    expected = asking + perceiver.output(torch.cat(heads, dim=1))
    torch.testing.assert_close(perceiver(asking, answering, geometry), expected)


@pytest.mark.parametrize(("levels", "samples"), [(1, 2), (3, 1), (3, 2)])
def test_fast_pooling_is_torchvisions_both_ways(levels, samples):
    torch.manual_seed(0)
    maps = [torch.randn(2, 5, 32 >> level, 48 >> level, requires_grad=True) for level in range(levels)]
    corners = [torch.rand(count, 2, 2) * torch.tensor([384, 256]) for count in (30, 17)]
    regions = [torch.cat([one.amin(dim=1), one.amax(dim=1)], dim=1) for one in corners]
    regions[0][:2] = torch.tensor([[0, 0, 384, 256], [383, 255, 384, 256]])
    pooler = MultiScaleRoIAlign(list(map(str, range(levels))), 7, samples, canonical_scale=112)
    stock = pooler({str(level): one for level, one in enumerate(maps)}, regions, [(256, 384)] * 2)
    fast, upstream = pool_regions(pooler, maps, regions), torch.randn_like(stock)
    torch.testing.assert_close(fast, stock, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, maps, upstream) for one in (fast, stock)), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("seed", range(12))
def test_boxes_stay_on_their_objects_through_two_views(seed):
    random, pixels = np.random.default_rng(seed), torch.zeros(3, 100, 150, dtype=torch.uint8)
    pixels[:, 40:60, 60:95] = 255
    targets = Targets(torch.tensor([[60.0, 40, 95, 60]]), torch.tensor([3]), torch.zeros(0, 4))
    weak = random_view(pixels, 120, 1, random)
    view = random_view(weak.pixels, 80, 2, random, weak.place(targets).boxes_xyxy[0])
    rows, columns = (view.pixels[0] > 127).nonzero().T.float()
    lit = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    torch.testing.assert_close(view.place(weak.place(targets)).boxes_xyxy[0], lit, atol=1, rtol=0)
    strong, shown = strong_view(view, random), torch.ones(view.pixels.shape[1:], dtype=torch.bool)
    for left, top, right, bottom in strong.erased_xyxy.int().tolist():
        shown[top:bottom, left:right] = False
    assert np.corrcoef(strong.pixels[0][shown], view.pixels[0][shown])[0, 1] > 0.9


def test_a_hidden_or_cut_object_is_neither_object_nor_background():
    boxes = torch.tensor([[0.0, 0, 10, 10], [20, 20, 30, 30], [48, 0, 58, 10], [70, 70, 80, 80]])
    view = View(torch.zeros(3, 50, 50), (0, 0, 50, 50), False, torch.tensor([[21.0, 0, 40, 40]]))
    placed = view.place(Targets(boxes, torch.arange(4), torch.zeros(0, 4)))
    assert (placed.labels.tolist(), placed.ignored_xyxy.tolist()) == (
        [0],
        [[20, 20, 30, 30], [48, 0, 50, 10]],
    )


def test_pseudo_labels():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 12, 12], [20, 20, 30, 30], [40, 40, 50, 50]])
    found = Detections(boxes, torch.tensor([0.7, 0.6, 0.69, 0.2]), torch.tensor([2, 2, 1, 1]))
    labels = PseudoLabeller(3, DetectorAdaptSettings())(found)
    assert (labels.labels.tolist(), labels.ignored_xyxy.tolist()) == ([2], [[20, 20, 30, 30]])
    assert not len(PseudoLabeller(3, DetectorAdaptSettings(doubt=None))(found).ignored_xyxy)


@pytest.mark.parametrize(("balance", "kept", "doubted"), [(True, [2, 1], 1), (False, [2], 0)])
def test_a_faint_class_gets_lower_cuts(balance, kept, doubted):
    labeller = PseudoLabeller(3, DetectorAdaptSettings(balance_classes=balance, doubt=0.55))
    labeller.observe([Detections(torch.zeros(2, 4), torch.tensor([0.9, 0.45]), torch.tensor([2, 1]))] * 50)
    boxes = torch.tensor([[0.0, 0, 10, 10], [20, 20, 30, 30], [40, 40, 50, 50]])
    labels = labeller(Detections(boxes, torch.tensor([0.7, 0.5, 0.2]), torch.tensor([2, 1, 1])))
    assert (labels.labels.tolist(), len(labels.ignored_xyxy)) == (kept, doubted)


def found(*boxes):
    table = np.array(boxes, np.float32).reshape(-1, 6)
    return Found(table[:, :4], table[:, 4], table[:, 5].astype(int), (100, 100))


def test_average_precision_by_cocos_rules():
    truth = [[Box("a", 0, 0, 10, 10), Box("a", 20, 20, 30, 30), Box(None, 50, 50, 100, 100, True)], []]
    in_ignored_region, hit = (60, 60, 70, 70, 0.99, 0), (0, 0, 10, 7.7, 0.9, 0)
    scores = score_boxes([found(in_ignored_region, hit), found((0, 0, 5, 5, 0.5, 1))], truth, ["a", "b"])
    assert (scores.ap50, scores.ap) == pytest.approx((51 / 101, 0.6 * 51 / 101))
    assert (scores.boxes, scores.per_class["b"].ap50) == (2, None)
    assert score_boxes([found(), found()], truth, ["a", "b"]).ap50 == 0


def test_rates_and_averaging_follow_the_run():
    paper = DetectorLoopSettings(optimizer="heavy-ball", schedule="constant", warm_up=0.04)
    assert (paper.ema_over(16_000), paper.ema_over(640)) == pytest.approx((0.9996, 0.99))
    assert [paper.rate_share(step, 25_000) for step in (500, 1000, 9000)] == [0.5, 1, 1]
    assert paper.replace(batch_size=1, accumulate=2).rate_share(9000, 25_000) == 0.25
    assert paper.replace(optimizer="adam", batch_size=2).rate_share(9000, 25_000) == 0.5


def test_size_and_anchors_follow_the_boxes():
    def settings_for(*boxes):
        sample = BoxSample(
            domain=0, path="a", digest="", split="train", width=2048, height=1024, boxes=list(boxes)
        )
        return sized(DetectorModelSettings(), [sample] * 20)

    street = settings_for(Box("person", 0, 0, 14, 40), Box("bus", 0, 0, 600, 400))
    assert (street.size, street.crop) == (544, 448)
    assert street.anchor_sizes[0] < 12 and street.anchor_sizes[-1] > 400
    assert street.anchor_ratios[0] < 0.7 and street.anchor_ratios[-1] > 2.8
    assert settings_for(Box("cow", 0, 0, 400, 300)).size == 192
