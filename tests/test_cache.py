import shutil
import sqlite3
from contextlib import closing

import pytest
import torch
from scenes import TINY_FROZEN

from adaptctl import InputError
from adaptctl.data.cache import Cache
from adaptctl.data.files import hash_images
from adaptctl.models.weights import Weights, initial_weights
from adaptctl.settings.profiles import load_settings
from adaptctl.training.devices import Compute
from adaptctl.training.features import trunk_features

CPU = Compute(torch.device("cpu"), "fp32")


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADAPTCTL_CACHE", str(tmp_path / "cache"))


def features(folder, seed=0, int8=False, **changes):
    weights = initial_weights(load_settings(None, TINY_FROZEN | changes).model, 3, seed)
    files, _ = hash_images(sorted(folder.glob("*.png")), decode=False)
    return trunk_features(weights, files, CPU, int8=int8).values


def test_an_image_is_paid_for_once_wherever_it_lies(monkeypatch, source_images, tmp_path):
    first = features(source_images / "bar")
    monkeypatch.delattr(Weights, "trunk")
    assert torch.equal(features(shutil.copytree(source_images / "bar", tmp_path / "moved")), first)


@pytest.mark.parametrize("change", [{"seed": 1}, {"interpolation": "nearest", "resize": 40}, {"int8": True}])
def test_weights_preprocessing_and_precision_are_in_the_key(source_images, change):
    assert not torch.equal(features(source_images / "bar"), features(source_images / "bar", **change))


def test_int8_features_are_close_to_exact_ones(source_images):
    pair = features(source_images / "bar"), features(source_images / "bar", int8=True)
    assert torch.cosine_similarity(*pair).min() > 0.99


def test_a_damaged_entry_is_computed_again(source_images):
    first = features(source_images / "bar")
    with closing(sqlite3.connect(Cache().file)) as database, database:
        database.execute("UPDATE entries SET value = zeroblob(length(value))")
    assert torch.equal(features(source_images / "bar"), first)


def test_a_damaged_file_is_named():
    Cache().put({"a": b"1"})
    Cache().file.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=r"cache\.sqlite failed.*cache --clear"):
        Cache().get(["a"])


def test_the_cap_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv("ADAPTCTL_CACHE_GB", "0.001")
    cache = Cache()
    for round_ in range(30):
        cache.put({f"{round_}-{index}": bytes(10_000) for index in range(10)})
        cache.get(["0-0"])
    assert cache.get(["0-0", "1-0", "29-0"]).keys() == {"0-0", "29-0"}
    assert cache.file.stat().st_size < 1_300_000
