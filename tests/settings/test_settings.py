import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptctl import InputError
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.methods.settings import Settings
from adaptctl.records import flatten
from adaptctl.settings.profiles import adaptation_settings, parse_overrides, shipped_profiles, stated_task

KEYS = [key for key, _ in flatten(Settings().model_dump())]
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def test_the_shipped_profiles_load():
    for_boxes = {name for name in shipped_profiles() if stated_task(name) == "detection"}
    loaded = {name: Settings.load(name, None) for name in shipped_profiles().keys() - for_boxes}
    assert loaded.keys() >= {"default", "edge", "shot-resnet50", "digits", "domainbed", "colored-mnist"}
    assert loaded["default"] == Settings()
    assert len({DetectorSettings.load(name, None).to_json() for name in for_boxes}) == 9
    assert DetectorSettings.load("default", None) == DetectorSettings()


def test_the_published_recipe_has_the_published_values():
    recipe = Settings.load("shot-resnet50", None)
    assert (recipe.train.epochs, recipe.train.label_smoothing, recipe.adapt.epochs) == (100, 0.1, 15)
    assert (recipe.adapt.lr, recipe.adapt.trunk_lr, recipe.adapt.weight_decay) == (1e-2, 1e-3, 1e-3)
    assert (recipe.shot.pseudo_label_weight, recipe.model.bottleneck_width) == (0.3, 256)


def test_a_bare_key_means_the_commands_own_section():
    overrides = parse_overrides(["epochs=3", "lr = 1e-2"])
    assert Settings.load(None, overrides).train.epochs == 3
    adapting = adaptation_settings(Settings(), None, overrides)
    assert (adapting.adapt.epochs, adapting.adapt.lr, adapting.train) == (3, 0.01, Settings().train)


def test_adaptation_inherits_the_models_recipe_and_cannot_change_the_model():
    digits = Settings.load("digits", None)
    assert adaptation_settings(digits, None, None) == digits
    assert adaptation_settings(digits, "default", None).model == digits.model
    with pytest.raises(InputError, match=r"model\.size was fixed"):
        adaptation_settings(digits, None, {"size": 64})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "p.yaml").write_bytes("# café\r\ntrain:\r\n  lr: 1e-3\r\n\r\n".encode(encoding))
    assert Settings.load(tmp_path / "p.yaml", None).train == Settings().train.replace(lr=0.001)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train:\n  epoch: 3", "'train.epoch'. Did you mean 'train.epochs'"),
        ("train:\n  epochs: 0", "train.epochs: Input should be greater than 0"),
        ("train:\n  lr: .nan", "train.lr"),
        ("model: {size: 224, resize: 100}", "model.resize must be at least"),
        ("- 1", "must map sections"),
        ("", "must map sections"),
        ("train: [", "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_bad_profile_names_its_fault(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Settings.load(tmp_path / "p.yaml", None)


@seeded
@given(st.sampled_from(KEYS) | st.text(max_size=8), st.text(max_size=6) | st.integers(-2, 300).map(str))
def test_any_override_is_refused_clearly_or_survives_a_round_trip(tmp_path_factory, key, value):
    try:
        loaded = Settings.load(None, parse_overrides([f"{key}={value}"]))
    except InputError as error:
        assert "--set" in str(error) or "Unknown se" in str(error)
    else:
        file = tmp_path_factory.getbasetemp() / "round-trip.yaml"
        file.write_text(yaml.safe_dump(loaded.model_dump()))
        assert Settings.load(file, None) == loaded
