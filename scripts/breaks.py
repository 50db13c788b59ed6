"""Break `auto`, the verdict and export in small ways, and list the breaks that no test catches.

It works on a copy of the checkout. Usage: .venv/bin/python scripts/breaks.py [WORDS OF A BREAK'S NAME]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
AUTO, VERDICT, EXPORT = (
    ("tests/adaptation",),
    ("tests/verdict",),
    ("tests/export", "tests/pipelines/test_onnx_models.py"),
)

# The name, the file, the right text, the wrong text, and the tests that should notice.
BREAKS = [
    (
        "a burst counts as many images",
        "adaptation/auto.py",
        "1 / np.bincount(survey.scene_of_row)[survey.scene_of_row]",
        "np.ones(len(survey.rows))",
        AUTO,
    ),
    ("no rehearsal", "adaptation/auto.py", "if examples else None", "if False else None", AUTO),
    (
        "shown classes are rehearsed most",
        "adaptation/auto.py",
        "np.exp(-shown / shown.mean() / WELL_SHOWN)",
        "shown / shown.max()",
        AUTO,
    ),
    (
        "source features are not rehearsed",
        "adaptation/auto.py",
        "        if given:",
        "        if False:",
        AUTO,
    ),
    (
        "source features keep their class mix",
        "adaptation/auto.py",
        "1 / np.bincount(source.labels)[source.labels]",
        "np.ones(len(source.labels))",
        AUTO,
    ),
    ("made-up examples are too short", "adaptation/auto.py", "length * unit_length(", "unit_length(", AUTO),
    (
        "the even labelling always wins",
        "adaptation/consensus.py",
        "lerp(cautious, even,",
        "lerp(even, even,",
        AUTO,
    ),
    (
        "the even labelling never wins",
        "adaptation/consensus.py",
        "lerp(cautious, even,",
        "lerp(cautious, cautious,",
        AUTO,
    ),
    (
        "a scene confirms its own label",
        "adaptation/consensus.py",
        "(fitted - self.leverage * centred) / (1 - self.leverage)",
        "fitted",
        AUTO,
    ),
    (
        "a scene is its own neighbour",
        "adaptation/scenes.py",
        "np.fill_diagonal(products[:, start:], -2)",
        "np.fill_diagonal(products, -2)",
        AUTO,
    ),
    ("bursts chain", "adaptation/scenes.py", ".view(bool) & free", ".view(bool)", AUTO),
    (
        "the neck ignores unit length",
        "adaptation/neck.py",
        'unit_length(features) if self._kind == "linear" else features',
        "features",
        AUTO,
    ),
    (
        "the rate has no schedule",
        "adaptation/neck.py",
        "settings.lr * settings.rate_share(step, steps)",
        "settings.lr",
        AUTO,
    ),
    (
        "Adam has no bias correction",
        "adaptation/optimizers.py",
        "(1 - first**self._steps) * spread",
        "spread",
        AUTO,
    ),
    ("the least severe finding wins", "verdict/findings.py", "decision = min(", "decision = max(", VERDICT),
    ("the source is not compared", "verdict/classifier.py", "    if is_adapted:", "    if False:", VERDICT),
    (
        "an adapted model has no margin",
        "verdict/classifier.py",
        "DEPLOYED_MODEL_MARGIN if is_adapted else 0",
        "0",
        VERDICT,
    ),
    (
        "divergence goes unnoticed",
        "verdict/classifier.py",
        "if not np.isfinite(logits).all():",
        "if False:",
        VERDICT,
    ),
    (
        "tangles go unchecked",
        "verdict/classifier.py",
        "checks.check_tangle(site, labels, candidate),",
        "",
        VERDICT,
    ),
    (
        "borders go unchecked",
        "verdict/classifier.py",
        "checks.check_borders(site, labels, candidate),",
        "",
        VERDICT,
    ),
    (
        "any site excuses a low match",
        "verdict/checks.py",
        " and measure_explained(site) >= LEAST_EXPLAINED",
        "",
        VERDICT,
    ),
    ("disputed changes cost nothing", "verdict/checks.py", "margin + doubt +", "margin +", VERDICT),
    ("a loss is only reviewed", "verdict/checks.py", "if gain <= -needed:", "if False:", VERDICT),
    (
        "labels against a candidate are ignored",
        "verdict/spot_check.py",
        "tally.losses > tally.wins:",
        "False:",
        VERDICT,
    ),
    (
        "the candidate keeps temperature 1",
        "tasks/classification/judging.py",
        "temperature=verdict.temperature,",
        "",
        VERDICT,
    ),
    (
        "review deploys the candidate",
        "pipelines/adapt.py",
        'judged.decision == "accept" or',
        'judged.decision != "keep-source" or',
        VERDICT,
    ),
    ("the file has no temperature", "export/heads.py", "float(scoring.temperature)", "1.0", EXPORT),
    (
        "the adapted neck is left out",
        "export/heads.py",
        "elif not has_identity_neck(weights):",
        "elif False:",
        EXPORT,
    ),
    ("the head is not verified", "export/verify.py", "if not difference <= TOLERANCE:", "if False:", EXPORT),
    (
        "the trunk is not verified",
        "export/trunk_tracing.py",
        "if not gaps.max() <=",
        "if False and gaps.max() <=",
        EXPORT,
    ),
    (
        "the finished file is not opened",
        "tasks/exporting.py",
        "exporter.check_whole(file.graph, output.path)",
        "",
        EXPORT,
    ),
    (
        "the source is exported",
        "tasks/classification/exporting.py",
        "with_graph(folder.weights())",
        'with_graph(folder.weights("source"))',
        EXPORT,
    ),
    (
        "int8 weights have 8 bits",
        "export/int8_products.py",
        "LARGEST_WEIGHT = 64",
        "LARGEST_WEIGHT = 127",
        EXPORT,
    ),
    (
        "the summary is not carried",
        "tasks/classification/onnx_files.py",
        ".decode() if summary else None",
        ".decode() if False else None",
        EXPORT,
    ),
    (
        "the file names the weights' path",
        "tasks/classification/onnx_files.py",
        "recipe=without_paths(folder.recipe)",
        "recipe=folder.recipe",
        EXPORT,
    ),
]


def passes(copy: Path, tests: tuple[str, ...]) -> bool:
    environment = os.environ | {
        "PYTHONPATH": str(copy),
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-x", *tests], cwd=copy, env=environment, capture_output=True
    )
    assert done.returncode in (0, 1), done.stdout.decode()
    return done.returncode == 0


def is_caught(copy: Path, name: str, right: str, wrong: str, tests: tuple[str, ...]) -> bool:
    file = copy / "adaptctl" / name
    source = file.read_text()
    assert source.count(right) == 1, f"{name} no longer has exactly one: {right}"
    file.write_text(source.replace(right, wrong))
    caught = not passes(copy, tests)
    file.write_text(source)
    return caught


def main(words: list[str]) -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "checkout")
        shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".*", "out", "__pycache__"))
        assert passes(copy, AUTO + VERDICT + EXPORT), "The tests fail without any break."
        for title, *change in BREAKS:
            if not words or any(word in title for word in words):
                caught = is_caught(copy, *change)
                missed += not caught
                print("caught" if caught else "MISSED", title, flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
