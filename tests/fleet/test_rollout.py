"""A fleet: the rollout, and the daily loop."""

import shutil

import pytest
from scenes import read_rows, write_scenes

import adaptctl
from adaptctl.data.demo_digits import write_demo_images
from adaptctl.fleet import daily_tables

ODD = "<b>pier 7 & #1"
OPTIONS = {"settings": {"epochs": 8}}


@pytest.fixture(scope="module")
def digits(stage):
    """The demo's images, on which the verdict is clear."""
    write_demo_images(stage / "digits/source", stage / "digits/site")
    adaptctl.train(stage / "digits/source", stage / "digits/model", profile="demo")
    return stage / "digits"


@pytest.fixture(scope="module")
def first(stage, digits):
    sites = stage / "fleet/sites"
    shutil.copytree(digits / "site", sites / "gate")
    write_scenes(sites / ODD, per_class=4, seed=3, shifted=True)
    (sites / "broken").mkdir()
    (sites / "broken/a.jpg").touch()
    return adaptctl.rollout(digits / "model", sites, stage / "fleet/out", **OPTIONS)


@pytest.fixture
def fleet(first, tmp_path):
    shutil.copytree(first.folder.parent, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "sites/broken")
    return tmp_path / "sites", tmp_path / "out"


def model_id(file):
    return adaptctl.Predictor(file).model_id


def test_one_failed_site_stops_no_other_and_review_comes_first(first, mlflow_client):
    assert [(one.site, one.verdict) for one in first.sites] == [
        (ODD, "review"),
        ("broken", "failed"),
        ("gate", "accept"),
    ]
    assert [row["site"] for row in read_rows(first.summary)] == [ODD, "broken", "gate"]
    experiment = mlflow_client.get_run(first.run_id).info.experiment_id
    parts = mlflow_client.search_runs([experiment], f"tags.mlflow.parentRunId = '{first.run_id}'")
    assert sorted(run.data.tags["stage"] for run in parts if run.info.status == "FINISHED") == [
        "adapt",
        "adapt",
        "export",
        "export",
    ]


def test_a_site_gets_what_adapt_would_give_it(first, digits, tmp_path):
    alone = adaptctl.adapt(digits / "model", digits / "site", tmp_path / "m", **OPTIONS)
    assert adaptctl.export_onnx(alone.model, tmp_path / "m.onnx").model_id == model_id(first.sites[-1].onnx)


def test_the_summary_links_to_each_report(browser, first):
    page = browser.new_page()
    page.goto(first.report.as_uri())
    assert page.locator("td:first-child").all_inner_texts() == [ODD, "broken", "gate"]
    page.get_by_role("link", name=ODD).click()
    assert page.locator("h1").inner_text() == ODD


def test_a_rerun_does_only_what_changed(cli, digits, fleet):
    sites, out = fleet
    command = [
        "rollout",
        digits / "model",
        sites,
        "--out",
        out,
        "--set",
        "epochs=8",
        "--json",
    ]
    (sites / "gate/0").rename(sites / "gate/renamed")
    assert {one["action"] for one in cli(*command).json["sites"]} == {"unchanged"}
    deployed = model_id(out / "sites/gate/model.onnx")
    write_scenes(sites / "gate/tuesday", per_class=1, seed=4, shifted=True)
    by_site = {one["site"]: one for one in cli(*command).json["sites"]}
    assert (by_site[ODD]["action"], by_site["gate"]["action"]) == ("unchanged", "adapted")
    # The candidate does not beat what the site has, so the file stays.
    assert (by_site["gate"]["deployed"], model_id(out / "sites/gate/model.onnx")) == ("current", deployed)
    assert not (out / "sites/gate/previous.onnx").exists()


def test_a_decision_is_carried_out_and_outlasts_new_images(digits, fleet):
    sites, out = fleet
    gate, adapted = out / "sites/gate", model_id(out / "sites/gate/model.onnx")
    adaptctl.decide(gate / "model", keep_source=True)
    outcome = adaptctl.rollout(digits / "model", sites, out, **OPTIONS).sites[-1]
    assert (outcome.action, outcome.deployed, model_id(gate / "previous.onnx")) == (
        "exported",
        "source",
        adapted,
    )
    for seed in (5, 6):
        write_scenes(sites / f"gate/{seed}", per_class=1, seed=seed, shifted=True)
        later = next(
            one
            for one in adaptctl.rollout(digits / "model", sites, out, **OPTIONS).sites
            if one.site == "gate"
        )
        assert (later.verdict, later.model_id) == ("review", outcome.model_id)
        assert "You rejected" in later.reasons[0]
    assert model_id(gate / "previous.onnx") == adapted


def test_the_daily_loop_takes_each_file_once(cli, monkeypatch, digits, fleet, tmp_path):
    sites, out = fleet
    command = ["predict", out, sites, "--out", tmp_path / "daily", "--json"]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(daily_tables, "_drift_of", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt()))
        adaptctl.predict(out, sites, tmp_path / "daily")
    assert [cli(*command).json["images"] for _ in range(2)] == [898 + 12, 0]
    shutil.copytree(digits / "source", sites / "gate/knocked askew")
    write_scenes(sites / "new", per_class=1)
    outcome = cli(*command)
    assert (outcome.code, "no model for it" in outcome.err) == (1, True)
    monday, tuesday = map(read_rows, sorted((tmp_path / "daily").glob("predictions-*")))
    assert (len(monday), len({row["path"] for row in monday + tuesday})) == (910, 910 + 899)
    assert (tuesday[0]["path"].rpartition("/")[0], tuesday[0]["site"]) == ("gate/knocked askew/0", "gate")
    assert tuesday[0]["model_id"] == model_id(out / "sites/gate/model.onnx")
    assert [(row["site"], row["moved"]) for row in read_rows(tmp_path / "daily/drift.csv")] == [
        ("gate", "True"),
        (ODD, ""),
    ]
