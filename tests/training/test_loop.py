import os
import subprocess
import sys
import time

import pytest
import torch
from interrupts import interrupt_at
from scenes import TINY

import adaptctl
from adaptctl.artifacts.description import Architecture
from adaptctl.methods.generalization.erm import Erm
from adaptctl.methods.generalization.settings import TrainSettings
from adaptctl.methods.generalization.validation import Labelled, Validation
from adaptctl.methods.source_free.shot import Shot
from adaptctl.models.classifier import Classifier
from adaptctl.models.devices import Compute, choose_compute
from adaptctl.settings.loop import SCHEDULES, Augmentation
from adaptctl.training.augment import random_view
from adaptctl.training.inputs import BatchStream, FeatureInputs
from adaptctl.training.loop import Trainer

CPU = Compute(torch.device("cpu"), "fp32")
SHORT = TINY | {"train.epochs": 3}


def fitted_head(tmp_path, held_out_labels=None, **changes):
    torch.manual_seed(0)
    features = torch.randn(64, 8)
    data = Labelled(FeatureInputs(features), (features[:, 0] > 0).long())
    held_out = data if held_out_labels is None else Labelled(data.inputs, held_out_labels(data.labels))
    flat = Architecture(
        backbone="none", backbone_options={}, feature_width=8, neck="linear", neck_width=8, dropout=0
    )
    classifier, history = Classifier(flat, 2, None), []
    settings = TrainSettings(**{"epochs": 10, "min_steps": 0, "optimizer": "sgd"} | changes)
    Erm.fit(
        classifier,
        data,
        Validation([held_out]),
        settings,
        Trainer(CPU, 0, tmp_path, lambda metrics, step: history.append(metrics)),
    )
    accuracy = (classifier(features).argmax(dim=1) == held_out.labels).float().mean().item()
    return classifier.hypothesis.weight, accuracy, history


def test_accumulation_equals_one_large_batch(tmp_path):
    whole = fitted_head(tmp_path, batch_size=64)[0]
    torch.testing.assert_close(fitted_head(tmp_path, batch_size=16, accumulate=4)[0], whole)
    assert not torch.allclose(fitted_head(tmp_path, batch_size=16)[0], whole)


def test_keep_best_returns_to_the_best_held_out_weights(tmp_path):
    _, accuracy, history = fitted_head(tmp_path, lambda labels: 1 - labels, keep="best", lr=0.5)
    tries = [metrics["held_out/accuracy"] for metrics in history]
    assert accuracy == max(tries) > tries[-1]


def test_shots_schedule_ends_at_a_sixth():
    assert SCHEDULES["inverse-decay"](1.0) == pytest.approx(0.166, abs=1e-3)


@pytest.mark.parametrize(("images", "sizes"), [(9, [4, 4]), (10, [4, 4, 2]), (2, [2])])
def test_an_epoch_has_each_image_once_and_no_batch_of_one(images, sizes):
    stream = BatchStream(FeatureInputs(torch.zeros(images, 1)), 4, 0, CPU.device)
    batches = [stream[number].indices for number in range(stream.per_epoch)]
    assert list(map(len, batches)) == sizes
    assert len(torch.cat(batches).unique()) == sum(sizes)


def test_random_views_are_crops_or_their_mirrors():
    image = torch.arange(75, dtype=torch.uint8).view(5, 5, 3)
    views = random_view(image.expand(200, 5, 5, 3), 4, Augmentation(crop=True, flip=True), torch.Generator())
    crops = [image[top : top + 4, left : left + 4] for top in (0, 1) for left in (0, 1)]
    assert torch.equal(
        views.unique(dim=0), torch.stack(crops + [crop.flip(1) for crop in crops]).unique(dim=0)
    )


@pytest.mark.parametrize(("flags", "precision"), [({"avx2": True}, "fp32"), ({"avx512_bf16": True}, "bf16")])
def test_bf16_only_where_the_cpu_has_it(monkeypatch, flags, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert choose_compute("cpu", "auto").precision == precision


def test_mixed_precision_learns(source_images, tmp_path):
    settings = TINY | {"train.precision": "bf16", "train.epochs": 10}
    assert adaptctl.train(source_images, tmp_path / "m", profile="digits", settings=settings).accuracy > 0.9


def test_a_non_finite_loss_stops_and_writes_nothing(cli, source_images, tmp_path):
    outcome = cli("train", source_images, "--out", tmp_path / "m", "--profile", "digits", "--set", "lr=1e30")
    assert outcome.code == 1
    assert "cross_entropy loss became" in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_interrupted_training_resumes_to_the_same_weights(monkeypatch, source_images, tmp_path, optimizer):
    def train(name, **more):
        settings = SHORT | {"optimizer": optimizer} | more
        return adaptctl.train(source_images, tmp_path / name, profile="digits", settings=settings).model

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, Erm, 6)
        train("resumed")
    assert not (tmp_path / "resumed").exists()
    with pytest.raises(adaptctl.InputError, match="unfinished work with other settings"):
        train("resumed", lr=0.5)
    with monkeypatch.context() as patch:
        interrupt_at(patch, Erm, 1)  # would fire if it started again
        resumed = train("resumed")
    unbroken = train("unbroken")
    for name in ("source.safetensors", "metrics.jsonl"):
        assert (resumed / name).read_bytes() == (unbroken / name).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "unbroken"]


def test_interrupted_adaptation_resumes_to_the_same_weights(
    monkeypatch, source_model, site_images, site_model, tmp_path
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, Shot, 3)
        adaptctl.adapt(source_model, site_images, tmp_path / "m", method="shot")
    interrupt_at(monkeypatch, Shot, 1)  # would fire if it started again
    adaptctl.adapt(source_model, site_images, tmp_path / "m", method="shot")
    assert (tmp_path / "m/candidate.safetensors").read_bytes() == (
        site_model / "candidate.safetensors"
    ).read_bytes()


def test_a_killed_process_leaves_a_checkpoint_and_a_closed_run(source_images, tmp_path, mlflow_client):
    settings = ["--set", "epochs=100000", "--set", "checkpoint_seconds=0"]
    command = [sys.executable, "-m", "adaptctl", "train", source_images, "--out", tmp_path / "killed"]
    process = subprocess.Popen([*command, "--profile", "digits", *settings], env=os.environ)
    experiment = mlflow_client.get_experiment_by_name("adaptctl").experiment_id

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.2)

    try:
        wait_until((tmp_path / "killed.partial/checkpoints/erm.safetensors").exists)
    finally:
        process.kill()
        process.wait()
    wait_until(
        lambda: mlflow_client.search_runs([experiment], "run_name = 'train killed' and status = 'KILLED'")
    )
    assert not (tmp_path / "killed").exists()
