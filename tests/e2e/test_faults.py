"""Bad luck, hostile files and stated limits. benchmarks/kills.py kills every long command many times."""

import json
import os
import resource
import shutil
import struct
import subprocess
import sys
import zlib

import pytest
import torch
from scenes import TINY_FROZEN, contents

import adaptctl
from adaptctl.data.files import hash_images
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import trunk_features
from adaptctl.methods.generalization.erm import Erm
from adaptctl.tasks.table import open_model
from adaptctl.tracking.store import without_secrets


def start(*arguments, limits=None, **options):
    def limit():
        for kind, most in (limits or {}).items():
            resource.setrlimit(kind, (most, most))

    command = [sys.executable, "-m", "adaptctl", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=limit, **options
    )


def test_a_kill_between_the_two_renames_loses_no_result(source_images, tmp_path):
    adaptctl.prepare(source_images, tmp_path / "set")
    (tmp_path / "set.partial").mkdir()
    (tmp_path / "set.partial/adaptctl-job").touch()
    (tmp_path / "set").rename(tmp_path / "set.partial/replaced")
    with pytest.raises(adaptctl.InputError, match="already exists"):
        adaptctl.prepare(source_images, tmp_path / "set")


@pytest.mark.parametrize("command", ["predict", "prepare"])
def test_a_full_disk_is_named_and_leaves_no_half_result(site_onnx, site_images, tmp_path, command):
    given = [site_onnx, site_images] if command == "predict" else [site_images]
    process = start(command, *given, "--out", tmp_path / "out.csv", limits={resource.RLIMIT_FSIZE: 10_000})
    error = process.communicate()[1]
    assert (process.returncode, "full" in error, "Traceback" in error) == (2, True, False)
    assert not (tmp_path / "out.csv").exists()


def test_out_of_memory_names_the_settings_to_use(cli, monkeypatch, source_images, tmp_path):
    monkeypatch.setattr(Erm, "losses", lambda *_: torch.empty(2**50))
    outcome = cli("train", source_images, "--out", tmp_path / "m", "--profile", "digits")
    assert (outcome.code, "--set batch_size=32 --set accumulate=2" in outcome.err) == (2, True)


def test_a_file_that_changes_or_vanishes_midway_never_enters_the_cache(source_model, source_images, tmp_path):
    files = hash_images(
        sorted(shutil.copytree(source_images / "bar", tmp_path / "bar").iterdir())[:3], decode=False
    )[0]
    weights = open_model(source_model).weights("source")
    weights = weights.with_tensors(
        {"trunk.backbone.first.0.bias": torch.rand(20).numpy()}
    )  # which no test has cached
    shutil.copy(source_images / "ring/0.png", files[0].path)
    files[1].path.unlink()
    found = trunk_features(weights, files, Engine())
    assert [error.cause for error in found.unreadable.values()] == [
        "it changed during the run",
        "No such file or directory",
    ]
    assert found.files == files[2:]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict {onnx} {images}", "labels.csv"),
        ("export {model}", "theirs.onnx"),
        ("features {model} {images}", "notes.pack"),
    ],
)
def test_force_never_replaces_someone_elses_file(
    cli, source_model, site_onnx, site_images, tmp_path, command, name
):
    words = [
        *command.format(onnx=site_onnx, images=site_images, model=source_model).split(),
        "--out",
        tmp_path / name,
    ]
    (tmp_path / name).write_text("path,label\na.jpg,cat\n")
    assert "did not write it" in cli(*words, "--force").err
    assert (tmp_path / name).read_text() == "path,label\na.jpg,cat\n"
    (tmp_path / name).unlink()
    assert [cli(*words, *more).code for more in ([], [], ["--force"])] == [0, 2, 0]


def test_a_folder_that_keeps_itself_up_to_date_is_never_someone_elses(source_model, domain_tree, tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(adaptctl.InputError, match="did not make it"):
        adaptctl.rollout(source_model, domain_tree, tmp_path, force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def png_of(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
)
ENTITIES = '<!DOCTYPE annotation [<!ENTITY a "aaaa">]><annotation><object>&a;</object></annotation>'


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a/1.png", png_of(13_000, 13_000), "limit of 150,000,000 pixels"),
        ("a/1.png", png_of(900_000, 900_000), "limit of 150,000,000 pixels"),
        ("p.yaml", ALIASES, "once its aliases are written out"),
        ("p.yaml", "train: &loop {augment: *loop}", "nests more than 20"),
        ("p.yaml", "[" * 5000, "nests more than 20"),
        ("p.yaml", "train: {lr: 1}\ntrain: {}", "'train' twice"),
        ("p.yaml", "!!python/object/apply:os.getpid []", "not valid YAML"),
        (
            "b.json",
            '{"file_name": 1, "annotations": 1, "categories": ' + "[" * 100_000,
            "b.json cannot be read",
        ),
        ("b.json", 2_100_000_000, "over 2,000,000,000 bytes"),
        ("1.xml", ENTITIES, "1.xml cannot be read"),
    ],
    ids=range(10),
)
def test_input_past_a_limit_is_refused_within_little_memory_and_time(tmp_path, name, content, cause):
    (tmp_path / "data/a").mkdir(parents=True)
    (tmp_path / "data/a/1.png").touch()
    file = tmp_path / "data" / name
    if isinstance(content, int):
        file.write_text('{"file_name": 1, "annotations": 1, "categories": 1}')
        os.truncate(file, content)
    else:
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    profile = ["--profile", file] if name == "p.yaml" else []
    limits = {resource.RLIMIT_DATA: 700_000_000, resource.RLIMIT_CPU: 10}
    process = start("prepare", tmp_path / "data", "--out", tmp_path / "set", *profile, limits=limits)
    error = process.communicate()[1]
    assert (process.returncode, cause in error) == (2, True), error


def test_pipes_and_links_to_themselves_are_error_rows(site_onnx, site_images, tmp_path):
    card = shutil.copytree(site_images / "bar", tmp_path / "card")
    os.mkfifo(card / "pipe.jpg")
    (card / "self.jpg").symlink_to("self.jpg")
    assert adaptctl.predict(site_onnx, card, tmp_path / "p.csv").errors == 2
    assert len(hash_images(sorted(card.iterdir()), decode=False)[1]) == 2


def test_no_path_in_a_model_leaves_its_folder(cli, site_model, tmp_path):
    record = shutil.copytree(site_model, tmp_path / "m") / "site-data.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"paths": ["../../secret.png"]}))
    assert "lies outside" in cli("export", tmp_path / "m", "--out", tmp_path / "m.onnx").err


def test_secrets_in_an_address_are_hidden(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://kim:s3/cret@host/api?token=t0ken&x=1")
    said = without_secrets(f"{os.environ['MLFLOW_TRACKING_URI']} refused s3/cret at url: /api?token=t0ken")
    assert said == "https://***@host/api?token=***&x=*** refused *** at url: /api?token=***"


WATCH = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        with open(os.environ["NETWORK_LOG"], "a") as log:
            print(sys.argv, event, arguments[-1:], file=log)
        raise OSError("no network")
sys.addaudithook(watch)
open(os.environ["NETWORK_LOG"], "a").close()
"""
COMMANDS = """
import adaptctl
adaptctl.train("photos", "source", settings={"backbone": "test_vit.r160_in1k", "size": 32, "steps": 5})
adaptctl.rollout("source", "cameras", "fleet")
adaptctl.predict("fleet", "cameras", "daily")
adaptctl.validate("fleet/sites/gate/model.onnx", "photos")
adaptctl.register("fleet/sites/gate/model.onnx", "gate")
assert adaptctl.compare().runs and adaptctl.doctor().ok
"""


def test_two_runs_share_a_cache_and_a_store_without_the_network_or_writing_to_their_input(
    source_images, site_images, tmp_path
):
    """The backbone is a pretrained one, which the hub's cache holds."""
    import timm
    from safetensors.torch import save_file

    repository = tmp_path / "hub/models--timm--test_vit.r160_in1k"
    for folder in ("refs", "snapshots/0"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("0")
    save_file(
        timm.create_model(TINY_FROZEN["backbone"]).state_dict(), repository / "snapshots/0/model.safetensors"
    )
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    places = {
        "PYTHONPATH": "",
        "NETWORK_LOG": "network.log",
        "HF_HUB_CACHE": "hub",
        "ADAPTCTL_HOME": "home",
        "ADAPTCTL_CACHE": "cache",
    }
    environment = os.environ | {name: str(tmp_path / place) for name, place in places.items()}
    before, processes = (contents(source_images), contents(site_images)), []
    for name in ("one", "two"):
        (tmp_path / name / "cameras").mkdir(parents=True)
        (tmp_path / name / "photos").symlink_to(source_images)
        (tmp_path / name / "cameras/gate").symlink_to(site_images)
        processes.append(
            subprocess.Popen(
                [sys.executable, "-c", COMMANDS],
                cwd=tmp_path / name,
                env=environment,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
    for process in processes:
        error = process.communicate()[1]
        assert (process.returncode, "tracking failed" in error) == (0, False), error
    assert (tmp_path / "network.log").read_text() == ""
    assert (contents(source_images), contents(site_images)) == before
