"""The GPU's paths, as far as they can be followed without one."""

import threading

import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as status

import adaptctl
from adaptctl.runtime import providers


@pytest.fixture
def asked(monkeypatch):
    """A machine with a driver whose GPU fails. Lists the provider that each session asked for first."""
    real, found = onnxruntime.InferenceSession, []

    def session(*given, **named):
        if len(given) < 3 or given[2] == [providers.CPU]:
            return real(*given, **named)
        found.append(given[2][0])
        raise status.EPFail("no kernel image is available")

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", providers.DEVICES.values)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcudnn"))
    monkeypatch.setattr(providers, "has_nvidia_driver", lambda: True)
    return found


def test_a_failing_gpu_falls_to_the_cpu_and_keeps_out_of_the_json(
    asked, cli, site_onnx, site_images, tmp_path
):
    command = ("predict", site_onnx, site_images, "--out", tmp_path / "p.csv", "--force", "--json")
    outcome = cli(*command)
    assert (outcome.json["provider"], "cannot use cuda" in outcome.err) == (providers.CPU, True)
    outcome = cli(*command, "--device", "cuda")
    assert (outcome.code, "cannot use CUDA here: no kernel image" in outcome.err) == (2, True)


def test_each_model_has_its_own_tensorrt_engines_and_int8_stays_on_the_cpu(
    asked, source_model, site_onnx, tmp_path
):
    other = adaptctl.export_onnx(source_model, tmp_path / site_onnx.name, int8=True)
    assert (adaptctl.Predictor(other.file).provider, asked) == (providers.CPU, [])
    for file in (site_onnx, other.file, site_onnx):
        with pytest.raises(adaptctl.InputError, match="cannot use TensorRT"):
            adaptctl.Predictor(file, "tensorrt")
    first, second, again = (options["trt_engine_cache_path"] for _, options in asked)
    assert first == again != second
    assert other.model_id in second


def test_export_and_rollout_keep_to_the_device(asked, cli, source_model, site_images, tmp_path):
    options = ("--fp16", "--device", "cpu")
    assert cli("export", source_model, "--out", tmp_path / "m.onnx", *options).code == 0
    assert (
        cli("rollout", source_model, site_images, "--out", tmp_path / "f", "--set", "steps=1", *options).code
        == 0
    )
    assert asked == []
    assert (
        "no --device cuda:99"
        in cli("export", source_model, "--out", tmp_path / "n.onnx", "--device", "cuda:99").err
    )


def test_a_gpu_holds_one_batch_at_a_time(site_onnx, site_images):
    classifier, threads = adaptctl.OnnxClassifier(site_onnx, "cpu"), []
    session, run = classifier.session, classifier.session.run_all
    session.memory = ("cpu", 0)
    session.run_all = lambda *given: threads.append(threading.get_ident()) or run(*given)
    assert len(list(classifier.predict(site_images.rglob("*.png")))) == 120
    assert threads == [threading.get_ident()] * 4
