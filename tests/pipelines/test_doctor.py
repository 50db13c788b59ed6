import shutil

import pytest

import adaptctl
from adaptctl.data.cache import Cache
from adaptctl.pipelines import doctor
from adaptctl.runtime import providers


def faults():
    return {one.name: one for one in adaptctl.doctor().checks if one.status == "fault"}


@pytest.mark.skipif(providers.has_nvidia_driver(), reason="needs a machine without a GPU")
def test_each_fault_comes_with_its_fix(cli, monkeypatch, tmp_path):
    assert cli("doctor", "--json").json["ok"]
    (tmp_path / "features.diskcache").mkdir()
    (tmp_path / "features.diskcache/cache.db").write_text("junk" * 100)
    monkeypatch.setenv("ADAPTCTL_CACHE", str(tmp_path))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://kim:s3cret@nowhere")
    monkeypatch.setattr(shutil, "which", lambda program: program)  # so there is an NVIDIA driver
    monkeypatch.setattr(
        doctor, "installed_version", lambda name: "1" if name in doctor.RUNTIMES[:2] else None
    )
    found = faults()
    assert found.keys() == {"onnxruntime packages", "CUDAExecutionProvider", "torch", "tracking", "cache"}
    assert all(one.fix for one in found.values())
    assert found["onnxruntime packages"].fix.endswith("pip install onnxruntime-gpu")
    outcome = cli("doctor")
    assert (outcome.code, "s3cret" in outcome.out + outcome.err) == (1, False)


@pytest.mark.skipif(providers.has_nvidia_driver(), reason="needs a machine without a GPU")
def test_a_provider_that_was_asked_for_never_falls_to_the_cpu(monkeypatch, caplog):
    for device in ("cuda:1", "tensorrt"):
        with pytest.raises(adaptctl.InputError, match="cannot use"):
            providers.open_session(doctor.PROBE, device, 1)
    monkeypatch.setattr(providers, "has_nvidia_driver", lambda: True)
    assert providers.open_session(doctor.PROBE, "auto", 1).get_providers() == [providers.CPU]
    assert "cannot use cuda" in caplog.text


def test_the_cache_is_shown_and_cleared(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ADAPTCTL_CACHE", str(tmp_path))
    (tmp_path / "theirs.txt").touch()
    Cache().put({"a": b"1", "b": b"2"})
    assert [cli("cache", *more, "--json").json["entries"] for more in ([], ["--clear"], [])] == [2, 0, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["theirs.txt"]
