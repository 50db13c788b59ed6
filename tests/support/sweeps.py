"""Settings for a quick sweep, and reading its records."""

import json

from scenes import TINY_FROZEN

QUICK = {key: TINY_FROZEN[key] for key in ("backbone", "weights", "size")} | {"steps": 20}


def records(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
