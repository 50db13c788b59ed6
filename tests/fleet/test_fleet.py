"""A fleet over months: which model each site runs, and that nothing is lost."""

import json
import shutil

import pytest
from fleets import WILD, Fleet, fill_in, id_in, labels_in
from scenes import TINY, TINY_FROZEN, contents, read_rows, write_scenes

import adaptctl
from adaptctl.fleet.store import FileStore
from adaptctl.tasks.table import open_model


@pytest.fixture
def fleet(tmp_path, source_model):
    return Fleet(tmp_path, source_model)


@pytest.fixture
def adapted(fleet):
    """Its gate runs an adapted model."""
    fleet.add_day(per_class=20)
    assert fleet.roll_out(guard=False, **WILD).deployed == "candidate"
    return fleet


@pytest.fixture(scope="module")
def mislabelled(stage, source_images):
    images = shutil.copytree(source_images, stage / "mislabelled-images")
    for old, new in (("bar", "other"), ("ring", "bar"), ("other", "ring")):
        (images / old).rename(images / new)
    return adaptctl.train(images, stage / "mislabelled", profile="digits", settings=TINY).model


@pytest.mark.parametrize("guard", [True, False], ids=["over the old source", "over its adaptation"])
def test_a_corrected_source_reaches_a_site_with_no_shift(fleet, mislabelled, source_model, guard):
    fleet.add_day(per_class=40, shifted=False)
    wrong = fleet.roll_out(mislabelled, guard=guard).model_id
    outcome = fleet.roll_out(source_model)
    assert (outcome.verdict, outcome.deployed) == ("keep-source", "source")
    assert "new source takes" in outcome.reasons[0]
    assert fleet.in_use() == open_model(source_model).model_id
    assert adaptctl.validate(fleet.gate / "model.onnx", fleet.cameras / "gate/day-1").accuracy > 0.95
    assert fleet.deploy("previous") == wrong


def test_the_sites_labels_stop_a_worse_source(fleet, mislabelled, source_model):
    fleet.add_day(per_class=40, shifted=False)
    right = fleet.roll_out().model_id
    rows = (f"day-1/{name}/{number}.png,{name}\n" for name in ("bar", "ring") for number in range(5))
    (fleet.gate / "labels.csv").write_text("path,label\n" + "".join(rows))
    outcome = fleet.roll_out(mislabelled)
    assert (outcome.verdict, fleet.in_use()) == ("review", right)
    assert "it has 0 of their disputed, labelled images right, and that model 10" in outcome.reasons[0]
    assert fleet.deploy("source") == open_model(mislabelled).model_id


def test_a_source_of_another_kind_does_not_silently_replace_an_adapted_model(
    adapted, source_images, tmp_path
):
    before = adapted.in_use()
    other = adaptctl.train(source_images, tmp_path / "vit", settings=TINY_FROZEN).model
    outcome = adapted.roll_out(other, settings={"steps": 1, "lr": 1e-9})
    assert (outcome.verdict, outcome.deployed, adapted.in_use()) == ("review", "current", before)
    assert "of another kind" in outcome.reasons[0]
    assert adapted.deploy("source", pin=False) == open_model(other).model_id


def test_labels_outlive_the_rollout_their_file_names_and_an_open_spreadsheet(fleet):
    fleet.add_day(per_class=20)
    assert fleet.roll_out(**WILD).deployed == "source"
    model = fleet.gate / "model"
    typed = fill_in(model / "spot-check.csv")
    beside = {".~lock.spot-check.csv#": "kim", "~$spot-check.csv": "kim", "my notes.txt": "ask Ana"}
    for name, text in beside.items():
        (model / name).write_text(text)
    fleet.roll_out(**WILD)
    (fleet.cameras / "gate/day-1").rename(fleet.cameras / "gate/archive")
    fleet.add_day(per_class=1)
    outcome = fleet.roll_out(**WILD)
    assert outcome.action == "adapted"
    assert len(typed) > 10 and labels_in(fleet.gate / "labels.csv") == typed
    assert {name: (model / name).read_text() for name in beside} == beside
    # They count again: for the verdict, and in the next spot check, which asks only for the rest.
    assert json.loads((model / "model.json").read_text())["lineage"][-1]["site_labels_used"] > 10
    again = {
        path.replace("archive", "day-1"): label
        for path, label in labels_in(model / "spot-check.csv").items()
        if label
    }
    assert len(again) > 10 and again.items() <= typed.items()
    assert adaptctl.decide(model, labels=fleet.gate / "labels.csv").labelled == len(again)


def test_a_rollback_works_after_later_rollouts_and_stays(cli, adapted, source_model):
    first = adapted.in_use()
    adapted.add_day()
    assert adapted.roll_out().deployed == "current"
    assert "deploy FLEET SITE previous" in cli("decide", adapted.gate / "model", "--keep-source").err
    source = cli("deploy", adapted.out, "gate", "previous", "--json").json["model_id"]
    assert adapted.in_use() == source == open_model(source_model).model_id
    assert id_in(adapted.gate / "previous.onnx") == first
    adapted.add_day()
    outcome = adapted.roll_out(guard=False, force=True, **WILD)
    assert (outcome.pinned, adapted.in_use()) == (True, source)
    accepted = adaptctl.decide(adapted.gate / "model", accept=True).model_id
    assert (adapted.in_use(), adaptctl.history(adapted.out, "gate").pinned) == (accepted, False)
    shutil.rmtree(adapted.cameras)
    assert adapted.deploy(first[:6]) == adapted.in_use() == first
    models = cli("history", adapted.out, "gate", "--json").json["models"]
    assert [(one["model_id"], one["deployed"], one["origin"], len(one["dates"])) for one in models] == [
        (first, True, "adapted", 2),
        (source, False, "source", 1),
        (accepted, False, "adapted", 1),
    ]
    assert f"{first}  adapted" in cli("history", adapted.out, "gate").out


@pytest.mark.usefixtures("mlflow_client")
def test_a_decision_reaches_the_daily_loop_the_report_the_summary_and_mlflow(browser, adapted, source_model):
    adaptctl.decide(adapted.gate / "model", accept=True)
    adaptctl.decide(adapted.gate / "model", keep_source=True)
    source = open_model(source_model).model_id
    assert adapted.in_use() == source
    assert {row["model_id"] for row in adapted.run_daily()[1]} == {source}
    [row] = read_rows(adapted.out / "summary.csv")
    assert (row["verdict"], row["deployed"]) == ("keep-source", "source")
    page = browser.new_page()
    page.goto((adapted.gate / "model/report.html").as_uri())
    assert (page.title(), page.inner_text("#verdict h2")) == ("gate: keep-source", "Verdict: keep-source")
    assert page.locator("#verdict li").all_inner_texts() == ["The user rejected the candidate."]
    assert page.locator("#map circle").count() == 2 * 60
    run_id = adaptctl.history(adapted.out, "gate").events[0].run_id
    assert adaptctl.compare([run_id]).runs[0].tags["verdict"] == "keep-source"


def test_the_users_own_file_stays_and_can_be_had_again(cli, adapted, site_onnx):
    ours = adapted.in_use()
    shutil.copy(site_onnx, adapted.gate / "model.onnx")
    adapted.add_day()
    assert adapted.roll_out(guard=False, **WILD).pinned
    assert (adapted.gate / "model.onnx").read_bytes() == site_onnx.read_bytes()
    assert (adapted.deploy("previous"), adapted.deploy("previous")) == (ours, id_in(site_onnx))
    assert (adapted.gate / "model.onnx").read_bytes() == site_onnx.read_bytes()

    (adapted.gate / "model.onnx").write_bytes(b"half a copy")
    assert "cannot be loaded" in adapted.roll_out(guard=False, **WILD).reasons[0]
    assert (adapted.gate / "model.onnx").read_bytes() == b"half a copy"
    adapted.deploy(ours)
    (adapted.gate / "model.onnx").unlink()
    assert adapted.in_use() == ours


def test_deploy_takes_a_folder_and_refuses_what_it_cannot_find(cli, adapted, site_model, site_onnx):
    before = contents(adapted.out)
    for arguments, cause in (
        ((adapted.out, "gaet", "source"), "Did you mean 'gate'"),
        ((adapted.out, "../..", "source"), "Unknown site"),
        ((adapted.out, "gate", "0000dead"), adapted.in_use()),
        ((adapted.out, "gate", adapted.cameras), "no model.json"),
        ((adapted.out, "gate", adapted.out / "summary.csv"), "cannot be loaded"),
        ((adapted.cameras, "gate", "source"), "no rollout.json"),
    ):
        outcome = cli("deploy", *arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert contents(adapted.out) == before
    assert adapted.deploy(site_model) == adapted.in_use() == id_in(site_onnx)
    adapted.add_day()
    assert (
        adapted.roll_out().model_id
        == open_model(adapted.gate / "model").ids("current").model
        == id_in(site_onnx)
    )


@pytest.mark.parametrize("guard", [True, False], ids=["source", "adapted"])
def test_the_drift_alarm_stands_until_a_model_fits(fleet, guard):
    def moved(shifted):
        fleet.add_day(per_class=20, shifted=shifted)
        return fleet.run_daily()[0].sites[0].moved

    fleet.add_day(per_class=20, shifted=False)
    kept = fleet.roll_out(guard=guard).model_id
    assert (moved(shifted=False), moved(shifted=True)) == (False, True)
    for day in ("day-1", "day-2"):
        shutil.rmtree(fleet.cameras / "gate" / day)
    assert fleet.roll_out(settings={"trainable": "head", "steps": 1, "lr": 1e-9}).model_id == kept
    assert moved(shifted=True)
    fleet.add_day(per_class=1)  # too few to measure
    assert fleet.run_daily()[0].sites[0].moved
    assert fleet.roll_out(fp16=True, settings={"trainable": "head", "steps": 1, "lr": 1e-9}).model_id != kept
    assert moved(shifted=True)
    fleet.roll_out(guard=False)
    assert moved(shifted=True) is False


def test_a_site_whose_folder_is_gone_is_not_shown_as_live(fleet):
    for site in ("gate", "pier"):
        fleet.add_day(site=site)
    fleet.roll_out()
    fleet.run_daily()
    away = (fleet.cameras / "pier").rename(fleet.cameras.parent / "away")
    fleet.roll_out()
    assert fleet.result.gone == fleet.run_daily()[0].gone == ["pier"]
    fleet.deploy("candidate")
    for table in (fleet.out / "summary.csv", fleet.daily / "drift.csv"):
        assert [row["site"] for row in read_rows(table)] == ["gate"]
    away.rename(fleet.cameras / "pier")
    fleet.roll_out()
    assert [(one.site, one.action) for one in fleet.result.sites if one.site == "pier"] == [
        ("pier", "unchanged")
    ]


def test_the_history_grows_by_heads_and_not_by_trunks(source_images, tmp_path):
    def stored():
        return sum(map(len, contents(fleet.out / "store").values()))

    source = adaptctl.train(source_images, tmp_path / "vit", settings=TINY_FROZEN).model
    fleet, sizes = Fleet(tmp_path, source), []
    for _ in range(4):
        fleet.add_day()
        fleet.roll_out(guard=False)
        sizes.append(stored())
    assert len(adaptctl.history(fleet.out, "gate").models) == 4
    assert sizes[-1] - sizes[0] < 3 * 0.15 * (source / "source.safetensors").stat().st_size


def test_the_store_gives_back_each_byte_or_says_what_is_lost(site_onnx, site_model, tmp_path):
    store, empty, back = FileStore(tmp_path), tmp_path / "empty.onnx", tmp_path / "back"
    empty.touch()
    for file in (empty, site_model / "source.safetensors", site_onnx):
        store.get(digest := store.put(file), back)
        assert back.read_bytes() == file.read_bytes()
    for piece in (tmp_path / "store/pieces").iterdir():
        piece.write_bytes(b"rot")
    with pytest.raises(adaptctl.InputError, match="has lost part"):
        store.get(digest, back)
    store.get(store.put(site_onnx), back)


def test_a_box_needs_only_the_files(adapted, tmp_path):
    box = Fleet(tmp_path / "box", None)
    box.gate.mkdir(parents=True)
    shutil.copy(adapted.out / "rollout.json", box.out)
    shutil.copy(adapted.gate / "model.onnx", box.gate)
    write_scenes(box.cameras / "gate", per_class=1)
    assert [row["model_id"] for row in box.run_daily()[1]] == [adapted.in_use()] * 3
