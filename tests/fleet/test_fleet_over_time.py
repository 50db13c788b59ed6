"""Random months in a fleet's life. After every step, kills included, nothing is lost and all agree."""

import os
import random
import shutil
from collections import Counter
from contextlib import contextmanager

import pytest
from fleets import WILD, Fleet, fill_in, id_in, labels_in
from scenes import TINY, read_rows

import adaptctl
from adaptctl.fleet.history import History
from adaptctl.fleet.layout import SitePlace
from adaptctl.fleet.store import FileStore

STEPS = 22


class Killed(BaseException):
    pass


@contextmanager
def killed_at(rename, folders):
    """Leaves `folders` as `kill -9` would just before that rename: what ran on the way out is undone."""
    seen = 0

    def counting(real):
        def move(source, target):
            nonlocal seen
            seen += str(target).startswith(tuple(map(str, folders))) and "/pieces/" not in str(target)
            if seen == rename:
                seen += 1
                for folder in filter(os.path.exists, folders):
                    shutil.copytree(folder, f"{folder}.killed")
                raise Killed
            return real(source, target)

        return move

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename"):
            patch.setattr(os, name, counting(getattr(os, name)))
        try:
            yield
        except Killed:
            patch.undo()
            for folder in filter(os.path.exists, folders):
                shutil.rmtree(folder)
                os.replace(f"{folder}.killed", folder)  # noqa: PTH105


class Months:
    def __init__(self, fleet, sources, seed):
        self.fleet, self.sources, self.random = fleet, sources, random.Random(seed)
        self.files, self.typed, self.events, self.pinned = {}, set(), [], None
        fleet.add_day(per_class=6)
        fleet.roll_out(**WILD)

    def rollout(self):
        self.fleet.add_day(per_class=1)
        assert self.fleet.roll_out(guard=self.random.random() < 0.4, **WILD).action == "adapted"

    def new_source(self):
        self.fleet.source = next(one for one in self.sources if one != self.fleet.source)
        assert self.fleet.roll_out(**WILD).verdict != "failed"

    def decide(self):
        self.pinned, accept = None, self.random.random() < 0.5
        result = adaptctl.decide(self.fleet.gate / "model", accept=accept, keep_source=not accept)
        assert result.model_id == id_in(self.fleet.gate / "model.onnx")
        assert result.deployed == "candidate" or not accept

    def deploy(self):
        self.pinned, wanted = None, self.random.choice(["source", "candidate", *self.files])
        self.pinned = self.fleet.deploy(wanted)
        assert wanted not in self.files or (self.fleet.gate / "model.onnx").read_bytes() == self.files[wanted]

    def label(self):
        self.typed |= fill_in(self.fleet.gate / "model/spot-check.csv", most=2).items()

    def daily(self):
        self.fleet.add_day(per_class=1)
        tables = set(self.fleet.daily.glob("predictions-*"))
        result, _ = self.fleet.run_daily()
        named = {row["model_id"] for file in set(result.files) - tables for row in read_rows(file)}
        if result.failed:  # only a `decide` that was killed halfway
            assert "You chose" in result.failed["gate"]
        else:
            assert named == {self.fleet.in_use()}

    def kill(self):
        step = self.random.choice([self.rollout, self.new_source, self.decide, self.deploy, self.daily])
        with killed_at(
            self.random.randint(1, 4 if step == self.daily else 16), [self.fleet.out, self.fleet.daily]
        ):
            step()

    def check(self, scratch):
        fleet = self.fleet
        # Even before any command has tidied up.
        history = History.at(SitePlace(fleet.out, "gate"))
        assert history.deployed.model_id == id_in(fleet.gate / "model.onnx")
        in_use = fleet.in_use()
        assert in_use == history.deployed.model_id == (self.pinned or in_use)
        assert history.events[: len(self.events)] == self.events
        self.events = history.events
        self.files.setdefault(in_use, (fleet.gate / "model.onnx").read_bytes())
        assert [model.model_id for model in history.models] == list(self.files)
        for model in history.models:
            FileStore(fleet.out).get(model.sha256, scratch)
            assert scratch.read_bytes() == self.files[model.model_id]
        assert history.previous is None or id_in(fleet.gate / "previous.onnx") == history.previous.model_id
        assert self.typed == labels_in(fleet.gate / "labels.csv").items()


@pytest.fixture(scope="module")
def sources(stage, source_images, source_model):
    settings = TINY | {"train.epochs": 6}
    return source_model, adaptctl.train(
        source_images, stage / "second", profile="digits", settings=settings
    ).model


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLEET_SEEDS", 4))))
def test_whatever_happens_in_whatever_order(sources, seed, tmp_path):
    months = Months(Fleet(tmp_path, sources[0]), sources, seed)
    months.check(tmp_path / "scratch")
    names = ["rollout", "new_source", "decide", "deploy", "label", "daily", "kill", "kill"] * 3
    for name in months.random.sample(names, STEPS):
        print(name)
        getattr(months, name)()
        months.check(tmp_path / "scratch")
    months.rollout()
    months.daily()
    for model_id, content in months.files.items():
        assert months.fleet.deploy(model_id) == model_id
        assert (months.fleet.gate / "model.onnx").read_bytes() == content
    rows = Counter(
        row["path"] for file in months.fleet.daily.glob("predictions-*.csv") for row in read_rows(file)
    )
    assert (len(rows), set(rows.values())) == (len(list(months.fleet.cameras.rglob("*.png"))), {1})


@pytest.mark.parametrize("step", ["deploy", "decide"])
def test_a_kill_at_each_moment_of_a_change_leaves_the_old_model_or_the_new(sources, step, tmp_path):
    months = Months(Fleet(tmp_path, sources[0]), sources, 0)
    fleet, found = months.fleet, set()
    old = fleet.deploy("source", pin=False)
    months.check(tmp_path / "scratch")
    new = fleet.deploy("candidate")
    months.check(tmp_path / "scratch")
    for rename in range(1, 11):
        fleet.deploy(old, pin=False)
        with killed_at(rename, [fleet.out]):
            fleet.deploy(new) if step == "deploy" else adaptctl.decide(fleet.gate / "model", accept=True)
        months.check(tmp_path / "scratch")
        found.add(fleet.in_use())
    assert found == {old, new}
