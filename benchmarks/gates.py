"""Whether a gate passes reruns with other seeds, and catches a loss of three points."""

import json
from pathlib import Path

from harness import fresh, run_parts

import adaptctl

RERUNS = 20
LOSS = 0.03


def office(data: Path, work: Path, seeds: list[int]) -> None:
    file = fresh(work / "gate") / "gate.yaml"
    benchmark = {
        "source": str(data / "office31/amazon"),
        "site": str(data / "office31/webcam"),
        "profile": "edge",
    }
    file.write_text(json.dumps({"benchmarks": {"webcam": benchmark | {"metrics": ["accuracy", "gain"]}}}))
    recorded = adaptctl.gate(file, record=True)
    for one in recorded.checks:
        print(f"{one.metric}: {one.value:.1%}, tolerance {one.tolerance:.1%}", flush=True)
    # A baseline that is three points higher is a model that is three points worse.
    raised = json.loads(recorded.baseline.read_text())
    values = raised["benchmarks"]["webcam"]["values"]
    values["accuracy"] = [value + LOSS for value in values["accuracy"]]
    file.with_name("raised.json").write_text(json.dumps(raised))
    caught = not adaptctl.gate(file, baseline=file.with_name("raised.json"), seed=5000).passed
    print(f"The planted loss was {'caught' if caught else 'missed'}.", flush=True)
    reruns = [adaptctl.gate(file, seed=100 * number) for number in range(1, RERUNS + 1)]
    second_looks = sum(rerun.checks[0].runs > 3 for rerun in reruns)
    print(
        f"{sum(rerun.passed for rerun in reruns)} of {RERUNS} reruns passed; "
        f"{second_looks} needed a second look."
    )
    falls = [
        rerun.checks[0].baseline + LOSS - rerun.checks[0].value > rerun.checks[0].tolerance
        for rerun in reruns
    ]
    print(f"With the loss, {sum(falls)} of them would have fallen beyond the tolerance.")


if __name__ == "__main__":
    run_parts(__doc__, office)
