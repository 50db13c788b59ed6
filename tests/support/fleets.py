"""A small fleet to work on, as its owner would."""

import csv

from scenes import read_rows, write_scenes

import adaptctl
from adaptctl.runtime.providers import read_metadata

QUICK = {"trainable": "head", "steps": 6}
# A candidate that differs from the source on many scenes.
WILD = {"method": "shot", "settings": {"steps": 12, "lr": 0.3}}


def id_in(file):
    return read_metadata(file)["adaptctl.model_id"]


def fill_in(file, label_of=lambda path: path.split("/")[-2], most=None):
    """Returns what was typed, by path."""
    rows = read_rows(file)
    blank = [row for row in rows if not row["label"]][:most]
    for row in blank:
        row["label"] = label_of(row["path"])
    with file.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0] if rows else ["path", "label"])
        writer.writeheader()
        writer.writerows(rows)
    return {row["path"]: row["label"] for row in blank}


def labels_in(file):
    return {row["path"]: row["label"] for row in read_rows(file)} if file.exists() else {}


class Fleet:
    def __init__(self, folder, source):
        self.source, self.days = source, 0
        self.cameras, self.out, self.daily = (folder / name for name in ("cameras", "fleet", "daily"))
        self.gate = self.out / "sites/gate"

    def add_day(self, per_class=2, shifted=True, site="gate"):
        self.days += 1
        write_scenes(self.cameras / site / f"day-{self.days}", per_class, 100 + self.days, shifted)

    def roll_out(self, source=None, **options):
        """Returns the gate's row."""
        self.result = adaptctl.rollout(
            source or self.source, self.cameras, self.out, **{"settings": QUICK} | options
        )
        return next(one for one in self.result.sites if one.site == "gate")

    def run_daily(self):
        result = adaptctl.predict(self.out, self.cameras, self.daily)
        return result, [row for file in result.files for row in read_rows(file)]

    def deploy(self, model, **options):
        return adaptctl.deploy(self.out, "gate", model, **options).model_id

    def in_use(self, site="gate"):
        """The id that the file, the history and the summary all give."""
        [listed] = [one.model_id for one in adaptctl.history(self.out, site).models if one.deployed]
        [row] = [row for row in read_rows(self.out / "summary.csv") if row["site"] == site]
        assert id_in(self.out / "sites" / site / "model.onnx") == listed == row["model_id"]
        assert listed in (self.out / "summary.html").read_text()
        return listed
