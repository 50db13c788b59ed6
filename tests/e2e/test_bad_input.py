import json
import shutil

import pytest
from scenes import contents, write_scenes

import adaptctl
from adaptctl.outputs import Output

CASES = {
    "train {missing} --out {out}": "does not exist",
    "train {empty} --out {out}": "holds no images",
    "train {flat} --out {out}": "no class folders",
    "prepare {flat} --out {out}": "no class folders",
    "train {one_class} --out {out}": "only the class 'bar'",
    "train {images} --out {out} --profile fast": "Unknown profile or file 'fast'",
    "train {images} --out {out} --set epoch=3": "Did you mean 'epochs'",
    "train {images} --out {out} --set epochs": "key=value",
    "train {images} --out {out} --set backbone=resnet5": "Unknown backbone 'resnet5'",
    "train {images} --out {out} --set weights={missing}": "is not a file",
    "train {images} --out {out} --set backbone=test_vit --set weights={junk}": "Cannot load the backbone",
    "train {images} --out {out} --algorithm magic": "Unknown algorithm 'magic'",
    "train {images} --out {out} --device tpu": "Unknown --device",
    "train {images} --out {out} --device cuda:63": "finds no --device",
    "train {images} --out {out} --seed -1": "out of range",
    "train {images} --out {images}/model": "overlaps the input",
    "train {images} --out {model}": "already exists",
    "train {images} --out {flat} --force": "--force never replaces",
    "adapt {model} {images} --out {model} --force": "overlaps the input",
    "adapt {model} {images} --out {out} --method shoot": "Did you mean 'shot'",
    "adapt {model} {images} --out {out} --method shot --set trainable=norm": "no normalisation layers",
    "adapt {model} {one_image} --out {out}": "two distinct",
    "adapt {model} {one_readable} --out {out}": "two distinct",
    "adapt {model} {empty} --out {out}": "holds no images",
    "adapt {images} {images} --out {out}": "has no model.json",
    "decide {onnx} --accept": "is a file",
    "validate {model} {other_class}": "does not know the class dog",
    "validate {model} {flat}": "no class folders",
    "validate {onnx}": "does not record a held-out split",
    "validate {missing}": "does not exist",
    "export {model} --out {out}": "must end in .onnx",
    "export {model} --out {out}.onnx --images {empty}": "holds no images",
    "predict {model} {images} --out {out}.csv": "is a folder",
    "predict {junk} {images} --out {out}.csv": "cannot be loaded",
    "predict {onnx} {images} --out {out}.xlsx": "must end in .csv or .jsonl",
    "predict {onnx} {missing} --out {out}.csv": "does not exist",
    "predict {onnx} {images} --out {out}.csv --set nonsense=1": "Unknown setting",
    "demo {flat}": "--force never replaces",
}


@pytest.fixture(scope="module")
def places(tmp_path_factory, source_model, source_images, site_onnx):
    root = tmp_path_factory.mktemp("bad")
    (root / "empty").mkdir()
    (root / "junk.safetensors").write_text("junk")
    write_scenes(root, 1, classes=("one_image", "one_readable"))
    shutil.copy(root / "one_image/0.png", root / "one_image/copy.png")
    (root / "one_readable/1.png").write_text("junk")
    write_scenes(root, 3, classes=("flat",))
    write_scenes(root / "one_class", 3, classes=("bar",))
    write_scenes(root / "other_class", 1, classes=("bar", "dog"))
    named = {path.stem: path for path in root.iterdir()}
    return named | {
        "missing": root / "missing",
        "model": source_model,
        "images": source_images,
        "onnx": site_onnx,
    }


@pytest.mark.parametrize(("command", "cause"), CASES.items(), ids=list(CASES))
def test_bad_input_exits_2_names_its_cause_and_writes_nothing(cli, places, tmp_path, command, cause):
    outcome = cli(*(word.format(out=tmp_path / "out", **places) for word in command.split()))
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err
    assert not list(tmp_path.iterdir())


def edit_description(**changes):
    def edit(model):
        (model / "model.json").write_text(
            json.dumps(json.loads((model / "model.json").read_text()) | changes)
        )

    return edit


def flip_last_byte(model):
    stored = bytearray((model / "source.safetensors").read_bytes())
    stored[-1] ^= 1
    (model / "source.safetensors").write_bytes(stored)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_last_byte, "source.safetensors is missing or damaged"),
        (lambda model: (model / "source.safetensors").unlink(), "source.safetensors is missing or damaged"),
        (lambda model: (model / "model.json").write_text('{"format_ver'), "model.json is damaged"),
        (lambda model: (model / "settings.json").write_text("[]"), "settings.json is damaged"),
        (edit_description(format_version=99), "Upgrade adaptctl"),
        (edit_description(deployed="candidate"), "model.json is damaged"),
        (edit_description(classes=["bar", "cross", "ring", "dog"]), "do not fit its model.json"),
    ],
)
def test_a_damaged_model_is_named_by_every_command(cli, source_model, site_images, tmp_path, damage, cause):
    model = shutil.copytree(source_model, tmp_path / "model")
    damage(model)
    for command in (
        ("validate", model),
        ("export", model, "--out", tmp_path / "m.onnx"),
        ("adapt", model, site_images, "--out", tmp_path / "m"),
    ):
        outcome = cli(*command)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert list(tmp_path.iterdir()) == [model]


def test_force_replaces_a_result_but_not_what_the_user_put_in_it(source_images, tmp_path):
    adaptctl.prepare(source_images, tmp_path / "set")
    first = contents(tmp_path / "set")
    adaptctl.prepare(source_images, tmp_path / "set", seed=1, force=True)
    assert contents(tmp_path / "set") != first
    (tmp_path / "set/notes.txt").write_text("mine")
    with pytest.raises(adaptctl.InputError, match=r"holds notes\.txt"):
        adaptctl.prepare(source_images, tmp_path / "set", force=True)


def test_two_runs_cannot_write_one_output(tmp_path):
    with Output(tmp_path / "out").staged() as work:
        work.result.write_text("first")
        with pytest.raises(adaptctl.InputError, match="Another run"), Output(tmp_path / "out").staged():
            pass
    assert (tmp_path / "out").read_text() == "first"


def test_someone_elses_partial_folder_is_left_alone(source_images, tmp_path):
    theirs = write_scenes(tmp_path / "set.partial", 1)
    with pytest.raises(adaptctl.InputError, match="in the way"):
        adaptctl.prepare(source_images, tmp_path / "set", force=True)
    assert len(contents(theirs)) == 3
