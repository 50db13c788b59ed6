import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import diskcache
import pytest
import torch
from scenes import TINY_FROZEN

from adaptctl import InputError
from adaptctl.data.cache import SETTINGS, Cache, cache_folder
from adaptctl.data.files import hash_images
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import trunk_features
from adaptctl.methods.settings import Settings
from adaptctl.models.weights import initial_weights
from adaptctl.pipelines.cache import cache


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADAPTCTL_CACHE", str(tmp_path / "cache"))


def features(folder, seed=0, int8=False, **changes):
    weights = initial_weights(Settings.load(None, TINY_FROZEN | changes).model, 3, seed)
    files, _ = hash_images(sorted(folder.glob("*.png")), decode=False)
    return torch.from_numpy(trunk_features(weights, files, Engine("cpu", "int8" if int8 else "fp32")).values)


def test_an_image_is_paid_for_once_wherever_it_lies(monkeypatch, source_images, tmp_path):
    first = features(source_images / "bar")
    monkeypatch.delattr("adaptctl.encoders.features.run_trunk")
    assert torch.equal(features(shutil.copytree(source_images / "bar", tmp_path / "moved")), first)


@pytest.mark.parametrize("change", [{"seed": 1}, {"interpolation": "nearest", "resize": 40}, {"int8": True}])
def test_weights_preprocessing_and_precision_are_in_the_key(source_images, change):
    assert not torch.equal(features(source_images / "bar"), features(source_images / "bar", **change))


def test_int8_features_are_close_to_exact_ones(source_images):
    pair = features(source_images / "bar"), features(source_images / "bar", int8=True)
    assert torch.cosine_similarity(*pair).min() > 0.99


def tamper(statement, *values):
    with closing(sqlite3.connect(Cache().file)) as database, database:
        assert database.execute(statement, values).rowcount


def start(code, *arguments):
    program = f"import os, sys\nfrom adaptctl.data.cache import Cache\n{code}"
    return subprocess.Popen([sys.executable, "-c", program, *arguments])


@pytest.mark.parametrize("value", ["zeroblob(length(value))", "substr(value, 1, 100)", "NULL", "'text'"])
def test_a_damaged_entry_is_computed_again(source_images, value):
    first = features(source_images / "bar")
    tamper(f"UPDATE Cache SET value = {value}")
    assert torch.equal(features(source_images / "bar"), first)


def test_no_entry_is_unpickled_and_no_file_that_it_names_is_removed(tmp_path):
    (theirs := tmp_path / "theirs").write_bytes(pickle.dumps(b"theirs"))
    Cache().put({"a": b"1", "b": b"2"})
    as_pickle = f"UPDATE Cache SET mode = {diskcache.core.MODE_PICKLE}, value = ?, filename = ? WHERE key = ?"
    tamper(as_pickle, theirs.read_bytes(), None, "a")
    tamper(as_pickle, None, str(theirs), "b")
    assert Cache().get(["a", "b"]) == {}
    Cache().put({"b": b"3"})
    assert (Cache().get(["b"]), theirs.exists()) == ({"b": b"3"}, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"not a database" * 100,
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole.replace(b"disk_min_file_size", b"disk_min_file_sizz"),
    ],
)
def test_a_damaged_store_is_named_and_can_be_cleared(damage):
    Cache().put({"a": bytes(100_000)})
    Cache().file.write_bytes(damage(Cache().file.read_bytes()))
    with pytest.raises(InputError, match=r"cache\.db failed.*cache --clear"):
        Cache().get(["a"])
    assert cache(clear=True).entries == 0
    assert Cache().get(["a"]) == {}


def test_clearing_leaves_what_is_not_adaptctls():
    Cache().put({"a": b"1"})
    (cache_folder() / "tensorrt/engine").mkdir(parents=True)
    for name in ("cache.sqlite", "cache.db"):
        (cache_folder() / name).touch()
    cache(clear=True)
    assert [path.name for path in cache_folder().iterdir()] == ["cache.db"]


def test_the_cap_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv("ADAPTCTL_CACHE_GB", "0.001")
    store = Cache()
    for round_ in range(30):
        store.put({f"{round_}-{index}": bytes(10_000) for index in range(10)})
        store.get(["0-0"])
    assert store.get(["0-0", "1-0", "29-0"]).keys() == {"0-0", "29-0"}
    assert 800_000 < store.file.stat().st_size == store.usage().bytes <= 1_000_000


def test_the_cap_holds_when_one_call_exceeds_it(monkeypatch):
    monkeypatch.setenv("ADAPTCTL_CACHE_GB", "0.001")
    Cache().put({str(index): bytes(1536) for index in range(2000)})
    assert Cache().get(["0", "1999"]).keys() == {"1999"}
    assert 800_000 < Cache().file.stat().st_size <= 1_000_000


def test_the_folder_may_be_deleted_during_a_run():
    store = Cache()
    store.put({"a": b"1"})
    shutil.rmtree(cache_folder())
    store.put({"b": b"2"})
    assert Cache().get(["a", "b"]) == {"b": b"2"}


def test_a_full_disk_is_named_and_loses_nothing(monkeypatch):
    monkeypatch.setitem(SETTINGS, "sqlite_max_page_count", 50)  # SQLite then fails as on a full disk
    Cache().put({"a": b"1"})
    with pytest.raises(InputError, match=r"disk is full.*ADAPTCTL_CACHE"):
        Cache().put({str(index): bytes(8000) for index in range(100)})
    assert Cache().get(["a", "0"]) == {"a": b"1"}


def test_processes_share_a_new_store():
    code = "for index in range(20): Cache().put({f'{sys.argv[1]}{index}': sys.argv[1].encode()})"
    assert [process.wait() for process in [start(code, name) for name in "abc"]] == [0, 0, 0]
    expected = {f"{name}{index}": name.encode() for name in "abc" for index in range(20)}
    assert (Cache().get(list(expected)), Cache().usage().entries) == (expected, 60)


KILLED_WHILE_WRITING = """
class Entries(dict):
    def items(self):
        yield from ((key, bytes(25_000_000)) for key in "ab")
        os.kill(os.getpid(), 9)
Cache().put(Entries())
"""


def test_a_killed_run_leaves_the_store_as_it_was():
    Cache().put({"a": b"1"})
    assert start(KILLED_WHILE_WRITING).wait() == -signal.SIGKILL
    assert Cache().file.stat().st_size > 1_000_000
    assert Cache().get(["a", "b"]) == {"a": b"1"}
    assert Cache().file.stat().st_size < 100_000
