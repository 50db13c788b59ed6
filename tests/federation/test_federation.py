import json
import math
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from scenes import write_scenes

import adaptctl
from adaptctl.federation import flower
from adaptctl.federation.fitting import describe
from adaptctl.federation.keys import Keys
from adaptctl.federation.messages import Facts, Message
from adaptctl.federation.node import Node
from adaptctl.methods.alignment.fada import attention, average, looseness
from adaptctl.tasks.table import open_model

NAMES = ("north", "south", "west")


@pytest.fixture(scope="module")
def settings(stage, source_model):
    """A frozen, pretrained LeNet: the default profile's path, with no download."""
    from safetensors.torch import save_file

    trunk = {
        k.removeprefix("trunk.backbone."): v
        for k, v in load_file(source_model / "source.safetensors").items()
        if "trunk" in k
    }
    save_file(trunk, stage / "lenet.safetensors")
    model = {"backbone": "lenet", "weights": stage / "lenet.safetensors", "size": 28, "int8_features": False}
    return model | {"min_steps": 100, "rounds": 3, "site_steps": 10, "local_steps": 3, "shared_features": 40}


@pytest.fixture(scope="module")
def sources(stage):
    return [
        write_scenes(stage / "nodes" / name, per_class=20, seed=10 + seed) for seed, name in enumerate(NAMES)
    ]


@pytest.fixture(scope="module")
def federated(stage, settings, sources, site_images):
    return adaptctl.federate(site_images, stage / "federated", source=sources, settings=settings, guard=False)


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def candidate(model):
    return load_file(model / "candidate.safetensors")


def options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def test_the_mathematics():
    updates = [{"w": torch.tensor([0.0, 4.0])}, {"w": torch.tensor([8.0, 0.0])}]
    assert average(updates, torch.tensor([0.75, 0.25]))["w"].tolist() == [2, 3]
    assert looseness(torch.tensor([[0.8, 0.2], [0.5, 0.5]]).log()) == pytest.approx((0.08 + 0.5) / 2)
    assert attention(torch.tensor([0.15 * math.log(3), 0])).tolist() == pytest.approx([0.75, 0.25])


def test_the_result_is_a_model_like_any_other(federated, site_images, mlflow_client, tmp_path):
    scores = adaptctl.validate(federated.model, site_images)
    assert scores.accuracy >= scores.source["accuracy"]
    file = adaptctl.export_onnx(federated.model, tmp_path / "m.onnx").file
    assert adaptctl.validate(file, site_images).confusion == scores.confusion
    assert (
        adaptctl.decide(shutil.copytree(federated.model, tmp_path / "m"), keep_source=True).deployed
        == "source"
    )
    assert adaptctl.adapt(federated.model, site_images, tmp_path / "again").verdict
    assert [sum(weights.values()) for weights in federated.attention] == pytest.approx([1] * 3)
    logged = mlflow_client.get_metric_history(federated.run_id, "attention/0_north")
    assert [one.value for one in logged] == [weights["north"] for weights in federated.attention]
    assert f"<td>north</td><td>{federated.attention[0]['north']:.0%}</td>" in federated.report.read_text()


def test_no_pixel_label_or_path_leaves_a_node(monkeypatch, settings, sources, site_images, tmp_path):
    blobs, answer = [], Node.answer

    def tapped(self, request):
        reply = answer(self, request)
        blobs.append(reply.to_bytes())
        return reply

    monkeypatch.setattr(Node, "answer", tapped)
    result = adaptctl.federate(site_images, tmp_path / "m", source=sources, settings=settings)
    record = [json.loads(line) for line in result.sent.read_text().splitlines()]
    assert {line["kind"] for line in record} == {"hello", "update", "weights", "disentangler", "features"}
    tensors = [one for blob in blobs for one in Message.from_bytes(blob, "").tensors.values()]
    assert sorted(line["bytes"] for line in record if "name" in line) == sorted(one.nbytes for one in tensors)
    # Nothing has a row for each image, or whole numbers, as labels would.
    assert all(
        one.dtype == torch.float32 and 60 not in one.shape and not one.eq(one.round()).all()
        for one in tensors
        if one.any() and one.ndim == 1
    )
    assert {tuple(line["shape"]) for line in record if line["kind"] == "features"} == {(40, 800)}
    assert not any("trunk" in line.get("name", "") for line in record if line["kind"] == "weights")
    everything = b"".join(blobs) + result.sent.read_bytes()
    assert not any(word.encode() in everything for word in (".png", str(sources[0].parent), "/north"))
    for file in list(sources[0].rglob("*.png"))[:10]:
        row = np.asarray(Image.open(file).resize((28, 28), Image.Resampling.BICUBIC))[14]
        assert not any(form.tobytes() in everything for form in (row, row.repeat(3), row.astype(np.float32)))


def test_a_source_with_shuffled_labels_gets_the_lowest_weight(settings, sources, tmp_path):
    for number, file in enumerate(sorted(sources[0].rglob("*.png"))):
        (folder := tmp_path / "liar" / ("bar", "cross", "ring")[number % 3]).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(file, folder / f"{number}.png")
    site = write_scenes(tmp_path / "site", 20, seed=7)
    result = adaptctl.federate(
        site, tmp_path / "m", source=[tmp_path / "liar", *sources[1:]], settings=settings
    )
    assert all(weights["liar"] < 0.15 for weights in result.attention)


def test_each_part_can_be_switched_off(federated, settings, sources, site_images, tmp_path):
    sums = {candidate(federated.model)["neck.weight"].double().sum().item()}
    for number, change in enumerate(
        [{"attention": False}, {"adversarial": "off"}, {"adversarial": "pairwise"}, {"disentangle": False}]
    ):
        result = adaptctl.federate(
            site_images, tmp_path / str(number), source=sources, settings=settings | change
        )
        sums.add(candidate(result.model)["neck.weight"].double().sum().item())
        assert ('"features"' in result.sent.read_text()) == (change != {"adversarial": "off"})
    assert len(sums) == 5


@pytest.mark.parametrize("trainable", ["last-blocks", "all"])
def test_a_trunk_can_learn_too(settings, sources, site_images, tmp_path, trainable):
    changes = {
        "trainable": trainable,
        "last_blocks": 1,
        "steps": 4,
        "batch_size": 16,
        "rounds": 2,
        "site_steps": 2,
    }
    result = adaptctl.federate(site_images, tmp_path / "m", source=sources[:2], settings=settings | changes)
    layers = {name for name in candidate(result.model) if name.startswith("trunk")}
    assert len(layers) == {"last-blocks": 2, "all": 4}[trainable]


def test_a_non_finite_update_costs_that_node_its_round(
    caplog, monkeypatch, settings, sources, site_images, tmp_path
):
    answer = Node.answer

    def poisoned(self, request):
        reply = answer(self, request)
        if self.hello.name == "south" and request.facts.round.number == 1:
            reply.tensors["weights/neck.bias"][0] = math.inf
        return reply

    monkeypatch.setattr(Node, "answer", poisoned)
    result = adaptctl.federate(site_images, tmp_path / "m", source=sources, settings=settings)
    assert [len(weights) for weights in result.attention] == [3, 2, 3]
    assert "without south: its update is not finite" in caplog.text


def test_bad_requests_are_named(cli, settings, sources, site_images, tmp_path):
    other = write_scenes(tmp_path / "other", 4, classes=("bar", "cross", "dot"))
    for arguments, cause in (
        (("--source", sources[0], "--source", other), "differ in the class dot, ring"),
        ((), "--source DATA for each node"),
        (("--listen", "192.0.2.1:9092", "--nodes", 2), "federate-keys"),
        (("--listen", "9092", "--nodes", 2), "HOST:PORT"),
        (("--listen", "127.0.0.1:9092", "--nodes", 2, "--keys", tmp_path), "cannot be used"),
    ):
        outcome = cli("federate", site_images, "--out", tmp_path / "m", *arguments, *options(settings))
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert (
        "federate-keys"
        in cli("federate-node", sources[0], "--join", "192.0.2.1:1", "--out", tmp_path / "s").err
    )


def test_separate_processes_over_tls_give_the_same_model_and_the_coordinator_resumes(
    cli, monkeypatch, address, federated, settings, sources, site_images, tmp_path
):
    """The commands of docs/federation.md."""
    keys = tmp_path / "keys"
    assert (
        cli("federate-keys", "--host", "127.0.0.1", *(f"--node={name}" for name in NAMES), "--out", keys).code
        == 0
    )
    assert (keys / "north/key.pem").stat().st_mode & 0o077 == 0
    nodes = [
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "adaptctl",
                "federate-node",
                folder,
                "--join",
                address,
                "--keys",
                keys / folder.name,
                "--out",
                tmp_path / f"{folder.name}.jsonl",
                *options(settings),
            ]
        )
        for folder in sources
    ]
    try:
        command = ("federate", site_images, "--listen", address, "--nodes", 3, "--keys", keys / "coordinator")
        command += ("--out", tmp_path / "m", *options(settings), "--json")
        exchange = flower.FlowerNodes.exchange

        def stop_in_round_three(self, requests):
            if requests["north"].facts.round.number == 2:
                raise KeyboardInterrupt
            return exchange(self, requests)

        with monkeypatch.context() as patch:
            patch.setattr(flower.FlowerNodes, "exchange", stop_in_round_three)
            assert cli(*command).code == 130
        outcome = cli(*command)
        assert "Resuming after round 2" in outcome.err
        assert [node.wait(30) for node in nodes] == [0] * 3
    finally:
        for node in nodes:
            node.kill()
    torch.testing.assert_close(candidate(tmp_path / "m"), candidate(federated.model), atol=1e-3, rtol=0)
    assert outcome.json["bytes_per_round"] == federated.bytes_per_round
    at_node, at_coordinator = (
        [line for line in file.read_text().splitlines() if line.startswith('{"node": "north"')]
        for file in (tmp_path / "north.jsonl", tmp_path / "m/sent.jsonl")
    )
    assert sorted(at_node) == sorted(at_coordinator)


def in_threads(address, settings, site, out, folders, changes=None):
    """A coordinator's result, and each node's. Nodes share torch's generator here, so weights may vary."""
    with ThreadPoolExecutor(len(folders)) as pool:
        nodes = [
            pool.submit(
                adaptctl.federate_node,
                folder,
                out.with_name(f"{number}.jsonl"),
                join=address,
                settings=settings | {"wait_seconds": 5} | (changes or {}).get(number, {}),
            )
            for number, folder in enumerate(folders)
        ]
        try:
            return adaptctl.federate(site, out, listen=address, nodes=len(folders), settings=settings), nodes
        except adaptctl.InputError as error:
            return error, nodes


def test_a_slow_or_dead_node_costs_only_its_share(
    monkeypatch, address, settings, sources, site_images, tmp_path
):
    answer, third_round, turn = Node.answer, threading.Event(), threading.Lock()

    def unreliable(self, request):
        where = self.hello.name, request.facts.round and request.facts.round.number
        if where == ("west", 1):
            raise MemoryError
        if where == ("south", 1):
            third_round.wait(60)
        if where == ("north", 2):
            third_round.set()
            time.sleep(1)
        with turn:
            return answer(self, request)

    monkeypatch.setattr(Node, "answer", unreliable)
    result, nodes = in_threads(
        address, settings | {"rounds": 4, "patience_seconds": 3}, site_images, tmp_path / "m", sources
    )
    assert [list(weights) for weights in result.attention] == [
        list(NAMES),
        ["north"],
        ["north"],
        ["north", "south"],
    ]
    assert [type(node.exception()) for node in nodes] == [type(None), type(None), MemoryError]


def test_a_node_with_another_architecture_is_named_to_both_sides(
    address, settings, sources, site_images, tmp_path
):
    error, nodes = in_threads(
        address, settings, site_images, tmp_path / "m", sources[:2], {1: {"neck": "bottleneck"}}
    )
    assert "south and the coordinator differ in the model's architecture" in str(error)
    assert [str(node.exception()) for node in nodes] == [str(error)] * 2


def test_only_a_node_with_this_federations_keys_is_heard(address, tmp_path):
    ours, theirs = (
        adaptctl.federate_keys(tmp_path / name, hosts=["127.0.0.1"], nodes=["a"])
        for name in ("ours", "theirs")
    )
    invited = Keys.read(ours.nodes["a"])
    uninvited = Keys.read(theirs.nodes["a"])._replace(authority=invited.authority)
    heard = []

    def answer(request):
        heard.append(request)
        return Message(Facts(kind="failed"))

    fada = flower.FadaSettings(wait_seconds=1.5)
    with flower.listening(address, Keys.read(ours.coordinator), 1, fada, lambda hello: None) as nodes:
        for keys, is_heard in ((uninvited, False), (None, False), (invited, True)):
            threading.Thread(
                target=pytest.raises,
                args=(adaptctl.CheckFailed, flower.serve, address, keys, answer, 0.5),
                daemon=True,
            ).start()
            with pytest.raises(adaptctl.InputError, match="Only 0 of 1"):
                nodes.gather(all_needed=True)
            assert bool(heard) == is_heard


def test_a_key_cannot_claim_another_nodes_name(address, source_model, tmp_path):
    keys, folder = (
        adaptctl.federate_keys(tmp_path / "keys", hosts=["127.0.0.1"], nodes=["a", "b"]),
        open_model(source_model),
    )
    hello = describe("b", folder.description.classes, folder.weights("source"), folder.settings)
    fada = flower.FadaSettings(wait_seconds=1.5)
    with (
        ThreadPoolExecutor() as pool,
        flower.listening(address, Keys.read(keys.coordinator), 1, fada, lambda hello: None) as nodes,
    ):

        def join_with(name):
            greeting = Message(Facts(kind="hello", hello=hello))
            return pool.submit(flower.serve, address, Keys.read(keys.nodes[name]), lambda _: greeting, 1)

        impostor = join_with("a")
        with pytest.raises(adaptctl.InputError, match="Only 0 of 1"):
            nodes.gather(all_needed=True)
        assert "made for a, not b" in str(impostor.exception())
        join_with("b")
        assert nodes.gather(all_needed=True) == [hello]
