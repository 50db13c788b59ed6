"""Ray and torchrun give what one process gives."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import awkward_fits
import psutil
import pytest
import torch
from safetensors.torch import load_file
from scenes import settings_as_options, write_scenes
from sweeps import QUICK, records

import adaptctl
from adaptctl.data.demo_scenes import write_scenes as write_boxes
from adaptctl.tasks.table import open_model
from adaptctl.workers import run_each

PROGRAMS = Path(sys.executable).parent


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # With this file, Ray's head does not ask cloud metadata addresses where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        port = free_port()
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only
        patch.setenv("RAY_worker_niceness", "0")  # or the other tests starve its workers
        patch.setenv("RAY_AUTH_MODE", "disabled")
        patch.setenv("RAY_ADDRESS", f"127.0.0.1:{port}")
        options = f"--port {port} --num-cpus 1 --num-gpus 1 --temp-dir {home} --include-dashboard false"
        options += " --object-store-memory 100000000"
        head = subprocess.Popen(
            [PROGRAMS / "ray", "start", "--head", "--block", "--disable-usage-stats", *options.split()],
            env=os.environ | {"HOME": home, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert any("Ray runtime started" in line for line in head.stdout)
        yield psutil.Process(head.pid)
        import ray

        ray.shutdown()
        for process in [*psutil.Process(head.pid).children(recursive=True), head]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        head.wait()


@contextmanager
def killing_a_worker(cluster, is_time):
    killed, over = [], threading.Event()

    def watch():
        while not (killed or over.wait(0.05)):
            for process in cluster.children(recursive=True) if is_time() else ():
                with suppress(psutil.NoSuchProcess):
                    if "".join(process.cmdline()).startswith("ray::_attempt"):
                        process.kill()
                        killed.append(process)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
    assert killed


def test_predict_on_ray_survives_a_killed_worker(cluster, site_onnx, site_images, tmp_path):
    for copy in range(4):
        shutil.copytree(site_images, tmp_path / f"card/{copy}")
    local = adaptctl.predict(site_onnx, tmp_path / "card", tmp_path / "local.csv")
    with killing_a_worker(cluster, lambda: True):
        on_ray = adaptctl.predict(site_onnx, tmp_path / "card", tmp_path / "ray.csv", ray=True)
    assert (on_ray.file.read_text(), on_ray.drift) == (local.file.read_text(), local.drift)


def test_a_gpu_worker_takes_one_job_after_another(cluster):
    """The cluster only claims a GPU, which is all that Ray's scheduling sees."""
    places = dict(
        run_each(
            lambda _, job: (os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]), None, range(3), 1, ray=True
        )
    )
    assert (len(set(places.values())), places[0][1]) == (1, "0")


def test_a_rollout_on_ray_survives_a_killed_worker(cluster, source_model, tmp_path):
    for seed in range(2):
        write_scenes(tmp_path / f"sites/{seed}", per_class=8, seed=seed, shifted=True)

    def rolled_out(name, ray):
        result = adaptctl.rollout(
            source_model, tmp_path / "sites", tmp_path / name, guard=False, settings={"steps": 5}, ray=ray
        )
        return [(one.site, one.verdict, one.model_id) for one in result.sites]

    with killing_a_worker(cluster, lambda: any(tmp_path.glob("ray/sites/*/model.partial"))):
        on_ray = rolled_out("ray", True)
    assert on_ray == rolled_out("local", False)


def test_a_sweep_is_the_same_on_ray_in_processes_and_in_one(cluster, domain_tree, tmp_path):
    def swept(name, **where):
        options = {
            "algorithms": ["Mixup", "DANN"],
            "test_envs": [0],
            "draws": 2,
            "trials": 1,
            "settings": QUICK,
        }
        assert not adaptctl.sweep(domain_tree, tmp_path / name, **options, **where).failed
        return [
            one | {"step_time": 0}
            for job in sorted((tmp_path / name).glob("cameras-*"))
            for one in records(job)
        ]

    assert swept("ray", ray=True) == swept("one", workers=1) == swept("two", workers=2)


def torchrun(*arguments):
    options = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [PROGRAMS / "torchrun", *options, *arguments]
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert done.returncode == 0, done.stderr
    return done


def under_torchrun(*arguments):
    done = torchrun("-m", "adaptctl", *arguments)
    assert (done.stdout.count("Wrote"), "unused parameters" in done.stderr) == (1, False), done.stderr


def assert_alike(first, second, variant):
    torch.testing.assert_close(
        *(open_model(one).tensors(variant) for one in (first, second)), atol=1e-4, rtol=1e-3
    )


def test_two_processes_train_as_one_with_twice_the_accumulation(source_images, tmp_path):
    settings = {"steps": 8, "batch_size": 8, "neck": "affine"}
    under_torchrun(
        "train",
        source_images,
        "--out",
        tmp_path / "two",
        "--profile",
        "digits",
        *settings_as_options(settings),
    )
    adaptctl.train(source_images, tmp_path / "one", profile="digits", settings=settings | {"accumulate": 2})
    assert_alike(tmp_path / "two", tmp_path / "one", "source")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one", "two"]


def test_two_processes_run_tdd_as_one(tmp_path):
    write_boxes(tmp_path / "source", 8, 0)
    write_boxes(tmp_path / "site", 4, 0, hazy=True)
    model = adaptctl.train(tmp_path / "source", tmp_path / "m", profile="shapes", settings={"steps": 2}).model
    settings = {"steps": 6, "balance_classes": False}
    under_torchrun(
        "adapt",
        model,
        tmp_path / "site",
        "--source",
        tmp_path / "source",
        "--out",
        tmp_path / "two",
        *settings_as_options(settings),
    )
    adaptctl.adapt(
        model,
        tmp_path / "site",
        tmp_path / "one",
        source=tmp_path / "source",
        settings=settings | {"accumulate": 2},
    )
    assert_alike(tmp_path / "two", tmp_path / "one", "candidate")


def test_two_processes_agree_on_unused_weights_penalties_and_a_resumed_run(tmp_path):
    torchrun(awkward_fits.__file__, tmp_path)
    awkward_fits.fit_awkward_objectives(tmp_path)
    first, second, alone = (load_file(tmp_path / name / "results") for name in ("0-of-2", "1-of-2", "0-of-1"))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert first["weights.5"] == 1  # or it would have decayed
    buffers = {"latest": torch.tensor((22 + 23) / 2), "seen": torch.tensor(sum(range(0, 24, 2)))}
    torch.testing.assert_close(first, alone | buffers)
