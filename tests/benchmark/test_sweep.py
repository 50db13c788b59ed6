"""Trials and sweeps, on a small tree of domains."""

import functools
import hashlib
import http.server
import re
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from places import CHECKOUT
from scenes import contents, exit_on_two, read_rows, settings_as_options
from sweeps import QUICK, records

import adaptctl
from adaptctl.benchmark import datasets
from adaptctl.benchmark.generated import coloured_mnist, rotated_mnist
from adaptctl.methods.generalization.irm import Irm
from adaptctl.tasks.table import open_model
from adaptctl.workers import Failure, run_each

OPTIONS = settings_as_options(QUICK)


def test_a_trial_takes_domainbeds_flags_and_keeps_the_selected_step(cli, domain_tree, tmp_path):
    flags = [
        "--data_dir",
        domain_tree.parent,
        "--dataset",
        "cameras",
        "--algorithm",
        "IRM",
        "--trial_seed",
        1,
    ]
    flags += [
        "--test_envs",
        0,
        "--hparams_seed",
        2,
        "--hparams",
        '{"lr": 1.5, "irm_lambda": 3}',
        "--batch_size",
        5,
    ]
    result = cli("train", *flags, "--output_dir", tmp_path / "m", *OPTIONS, "--json").json
    every = records(tmp_path / "m")
    assert [one["step"] for one in every] == [*range(0, 20, 2), 19]
    assert {key: every[0]["hparams"][key] for key in ("lr", "irm_lambda", "batch_size")} == {
        "lr": 1.5,
        "irm_lambda": 3,
        "batch_size": 5,
    }
    best = max(every, key=lambda one: one["env1_out_acc"] + one["env2_out_acc"])
    assert (result["step"], result["test_accuracy"]) == (best["step"], best["env0_in_acc"])
    assert best["step"] < 19
    # The held-out split is the two `out` splits, of 4 and 6 images.
    assert adaptctl.validate(tmp_path / "m").accuracy == pytest.approx(
        0.4 * best["env1_out_acc"] + 0.6 * best["env2_out_acc"]
    )
    assert len(read_rows(tmp_path / "m/results.csv")) == len(every)
    assert adaptctl.results(tmp_path / "m").tables[0].columns == ["day", "dusk", "fog", "Avg"]


def test_the_last_domain_is_held_out_and_its_labels_decide_nothing(domain_tree, tmp_path):
    mislabelled = shutil.copytree(domain_tree, tmp_path / "cameras")
    for old, new in (("bar", "x"), ("ring", "bar"), ("x", "ring")):
        (mislabelled / "fog" / old).rename(mislabelled / "fog" / new)
    one, other = (
        adaptctl.train_trial(tree, tmp_path / name, settings=QUICK)
        for name, tree in (("a", domain_tree), ("b", mislabelled))
    )
    assert one.test_domains == ["fog"]
    assert open_model(one.model).model_id == open_model(other.model).model_id


@pytest.fixture(scope="module")
def swept(stage, domain_tree):
    options = {"algorithms": ["erm", "IRM"], "draws": 2, "trials": 1, "pairs": True, "workers": 1}
    return adaptctl.sweep(domain_tree, stage / "sweep", settings=QUICK, **options)


def test_a_sweep_fills_every_table(swept, mlflow_client):
    assert (swept.jobs, swept.ran, swept.failed) == (2 * 6 * 2, 24, {})
    assert all(
        cell.mean is not None for table in swept.results.tables for row in table.rows.values() for cell in row
    )
    assert len(read_rows(swept.folder / "results.csv")) == 3 * 2 * (4 + 2)
    experiment = mlflow_client.get_run(swept.run_id).info.experiment_id
    jobs = mlflow_client.search_runs([experiment], f"tags.mlflow.parentRunId = '{swept.run_id}'")
    assert len(jobs) == 24 and all("test/accuracy" in job.data.metrics for job in jobs)
    erm, irm = (
        records(swept.folder / f"cameras-{name}-test0-trial0-draw1")[0]["hparams"] for name in ("ERM", "IRM")
    )
    assert erm.items() < irm.items() and erm["lr"] != 0.05  # the same draw for each algorithm


def test_a_sweep_shows_its_size_survives_a_failure_and_resumes(
    cli, monkeypatch, swept, domain_tree, tmp_path
):
    command = [
        "sweep",
        "--dataset",
        domain_tree,
        "--algorithms",
        "ERM",
        "IRM",
        "--n_hparams",
        2,
        "--n_trials",
        1,
    ]
    command += ["--output_dir", tmp_path / "s", "--workers", 1, *OPTIONS]
    assert (
        "2 algorithms x 3 test sets x 2 draws x 1 trials = 12 jobs of 20 steps"
        in cli(*command, "--dry-run").err
    )
    assert not (tmp_path / "s").exists()
    with monkeypatch.context() as patch:
        patch.setattr(Irm, "penalty", lambda *_: 1 / 0)
        outcome = cli(*command)
    assert (outcome.code, "6 jobs failed" in outcome.err, "6 unfinished runs" in outcome.out) == (
        1,
        True,
        True,
    )
    assert [cli(*command, "--json").json[key] for key in ("ran", "done_before")] == [6, 12]
    for job in (tmp_path / "s").glob("cameras-*"):
        assert (job / "selected.safetensors").read_bytes() == (
            swept.folder / job.name / "selected.safetensors"
        ).read_bytes()
    refused = cli(*command, "--set", "steps=21")
    assert (refused.code, "other train.steps (20)" in refused.err) == (2, True)


def test_a_diverged_draw_is_finished_and_never_selected(domain_tree, tmp_path):
    result = adaptctl.sweep(
        domain_tree,
        tmp_path / "s",
        algorithms=["ERM", "IRM"],
        test_envs=["fog"],
        draws=1,
        trials=1,
        hparams={"irm_lambda": 1e39},
        settings=QUICK,
    )
    assert (result.failed, list(result.results.tables[0].rows)) == ({}, ["ERM"])
    assert "1 runs diverged" in result.results.warnings[0]


def test_pick_writes_what_training_domains_select_as_train_would(cli, swept, domain_tree, tmp_path):
    picked = cli(
        "pick", swept.folder, "--algorithm", "irm", "--test-env", "dusk", "--out", tmp_path / "a", "--json"
    ).json
    assert picked["test_accuracy"] == swept.results.tables[0].rows["IRM"][1].mean
    args = records(tmp_path / "a")[0]["args"]
    seeds = {key: args[key] for key in ("seed", "hparams_seed", "test_envs")}
    again = adaptctl.train_trial(domain_tree, tmp_path / "b", algorithm="IRM", settings=QUICK, **seeds)
    assert open_model(again.model).model_id == open_model(tmp_path / "a").model_id


def test_adaptation_methods_are_swept_after_erm(domain_tree, tmp_path):
    options = {
        "test_envs": [2],
        "draws": 1,
        "trials": 1,
        "workers": 1,
        "settings": QUICK | {"adapt.steps": 3},
    }
    result = adaptctl.sweep(domain_tree, tmp_path / "s", methods=["shot", "dann", "tent"], **options)
    assert (list(result.results.tables[0].rows), result.failed) == (
        ["ERM", "ERM+dann", "ERM+shot", "ERM+tent"],
        {},
    )


def test_a_job_that_kills_its_process_stops_no_other():
    results = dict(run_each(exit_on_two, 10, range(6), workers=2))
    assert isinstance(results.pop(2), Failure)
    assert results == {0: 0, 1: 10, 3: 30, 4: 40, 5: 50}


def test_the_documented_plug_in_works(cli, monkeypatch, domain_tree, tmp_path):
    page = (CHECKOUT / "docs/benchmarks.md").read_text()
    (tmp_path / "my_lab.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    points = (
        re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
        .replace("project.entry-points.", "")
        .replace('"', "")
    )
    (tmp_path / "my_lab-1.dist-info").mkdir()
    (tmp_path / "my_lab-1.dist-info/METADATA").write_text("Name: my_lab\nVersion: 1\n")
    (tmp_path / "my_lab-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    flags = ["--dataset", "Yard", "--data-dir", domain_tree.parent, "--algorithm", "sd", "--hparams-seed", 1]
    assert cli("train", *flags, "--out", tmp_path / "m", *OPTIONS, "--json").json["algorithm"] == "SD"
    assert 1e-5 < records(tmp_path / "m")[0]["hparams"]["sd_reg"] < 0.1
    assert "loss/sd" in (tmp_path / "m/metrics.jsonl").read_text()
    del sys.modules["my_lab"]


@pytest.mark.parametrize(
    "name", ["VLCS", "PACS", "OfficeHome", "TerraIncognita", "DomainNet", "DomainNet126"]
)
def test_each_named_set_is_found_in_its_layout(cli, domain_tree, tmp_path, name):
    kind = datasets.BUILT_IN[name]
    command = [
        "sweep",
        "--dataset",
        name,
        "--data-dir",
        tmp_path,
        "--out",
        tmp_path / "s",
        "--algorithm",
        "ERM",
    ]
    command += ["--draws", 1, "--trials", 1, "--test-env", 1, *OPTIONS]
    assert re.search(r"adaptctl download|https://", cli(*command).err)
    folders = ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"]
    for folder in folders[: None if "Net" in name else 4]:
        for old, new in (("bar", "ant"), ("ring", "axe"), ("cross", "not in 126")):
            shutil.copytree(domain_tree / "dusk" / old, tmp_path / kind.folder / folder / new)
    outcome = cli(*command, "--json")
    assert outcome.json["results"]["tables"][0]["columns"][:-1] == list(kind.domains)
    assert f"has {(16 if kind.classes else 24) * len(kind.domains)} images here" in outcome.err


def test_the_generated_sets_have_their_published_shape(shared_data):
    coloured = coloured_mnist(shared_data / "digits/MNIST/raw")
    assert np.bincount(coloured.domains).tolist() == [23334, 23333, 23333]
    green = coloured.pixels[..., 1].any(axis=(1, 2))
    agreement = [(green == coloured.labels)[coloured.domains == domain].mean() for domain in range(3)]
    assert agreement == pytest.approx([0.9, 0.8, 0.1], abs=0.01)
    rotated = rotated_mnist(shared_data / "digits/MNIST/raw")
    upright, turned = (
        rotated.pixels[(rotated.labels == 1) & (rotated.domains == at)].mean(axis=(0, 3)) for at in (0, 5)
    )
    assert upright[:, 14].sum() > 2 * upright[14].sum() and turned[14].sum() > 2 * turned[:, 14].sum()


def test_a_generated_set_gives_a_model_that_exports(tmp_path):
    import gzip

    raw = tmp_path / "MNIST/raw"
    raw.mkdir(parents=True)
    for part in ("train", "t10k"):
        digits = np.arange(150, dtype=np.uint8) % 10
        for kind, values in (
            ("images-idx3", digits.repeat(784).reshape(-1, 28, 28) * 20),
            ("labels-idx1", digits),
        ):
            header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            (raw / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + values.tobytes()))
    for name, profile in (
        ("ColoredMNIST", None),
        ("RotatedMNIST", None),
        ("ColoredMNIST", "domainbed-mnist"),
    ):
        options = {
            "data_dir": tmp_path,
            "profile": profile,
            "settings": {"steps": 2, "batch_size": 4},
            "force": True,
        }
        model = adaptctl.train_trial(name, tmp_path / "m", **options).model
        assert adaptctl.export_onnx(model, tmp_path / "m.onnx", force=True).verified_on == "generated"


def test_the_faithful_profile_trains_everything_but_batch_norms_statistics(domain_tree, tmp_path):
    small = {"backbone": "test_resnet", "weights": "random", "size": 32, "steps": 2, "batch_size": 2}
    model = adaptctl.train_trial(domain_tree, tmp_path / "m", profile="domainbed", settings=small).model
    tensors = open_model(model).tensors("source")
    assert not any(value.any() for name, value in tensors.items() if name.endswith("running_mean"))
    assert any(value.any() for name, value in tensors.items() if name.endswith("bn2.bias"))


class Breaking(http.server.BaseHTTPRequestHandler):
    """It hangs up halfway through any transfer that starts from the beginning."""

    def __init__(self, content, starts, *arguments):
        self.content, self.starts = content, starts
        super().__init__(*arguments)

    def do_GET(self):
        start, size = int(re.sub(r"\D", "", self.headers.get("Range", "0"))), len(self.content)
        self.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", size - start)
        self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.end_headers()
        self.wfile.write(self.content[start:] if start else self.content[: size // 2])


def test_a_download_resumes_and_is_checked(monkeypatch, tmp_path):
    (tmp_path / "real/cat").mkdir(parents=True)
    (tmp_path / "real/cat/1.jpg").write_bytes(np.random.default_rng(0).bytes(3_000_000))
    content, starts = Path(shutil.make_archive(tmp_path / "real", "zip", tmp_path, "real")).read_bytes(), []
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Breaking, content, starts)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def download(digest):
            url = f"http://127.0.0.1:{server.server_port}/real.zip"
            monkeypatch.setitem(
                datasets.BUILT_IN, "Local", datasets.DataSet("local", downloads={url: f"sha256:{digest}"})
            )
            with pytest.raises(adaptctl.InputError, match="resumes"):
                adaptctl.download("local", data_dir=tmp_path)
            return adaptctl.download("local", data_dir=tmp_path)

        with pytest.raises(adaptctl.CheckFailed, match="was discarded"):
            download("0")
        assert download(hashlib.sha256(content).hexdigest()).fetched == ["real"]
        server.shutdown()
    assert starts[-1] > 0
    assert contents(tmp_path / "local/real") == contents(tmp_path / "real")
    assert adaptctl.download("local", data_dir=tmp_path).fetched == []
