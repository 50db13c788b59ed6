"""DomainBed's seeds, selection rules and tables."""

import json
import re
import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import read_rows

import adaptctl
from adaptctl.benchmark.domains import Domains
from adaptctl.settings.search import SHARED_SPACES, draw, seed_hash


def test_seeds_match_domainbeds():
    assert [seed_hash(0, 0), seed_hash(0, 1), seed_hash(1, 0)] == [894182419, 1514274641, 785910682]
    # The job's seed and draw in a real sweep.
    assert seed_hash("VLCS", "ERM", [1, 2], 1, 0) == 360234358
    drawn = draw(SHARED_SPACES["photos"], 1, 0)
    assert (drawn["batch_size"], drawn["resnet_dropout"]) == (39, 0.5)
    assert (drawn["lr"], drawn["weight_decay"]) == pytest.approx(
        (2.7028930742148706e-05, 0.00044832883881609976)
    )


def test_the_split_is_a_legacy_shuffle_with_out_first():
    import numpy as np

    order = list(range(10, 33))
    np.random.RandomState(1514274641).shuffle(order)
    domains = torch.tensor([0] * 10 + [1] * 23)
    inside, outside = Domains("set", ["a", "b"], ["a", "b"], [], None, domains, domains, "").split(1, 0, 0.2)
    assert (outside.tolist(), inside.tolist()) == (order[:4], order[4:])


def test_every_cell_of_a_real_sweep_is_domainbeds(cli, shared_data):
    def words(text):
        return [line.split() for line in text.splitlines() if line.startswith(("-", "Algorithm", "ERM"))]

    sweep = shared_data / "domainbed-sweep"
    assert words(cli("results", sweep).out) == words((sweep / "expected.txt").read_text())


def write_run(
    folder, accuracies, *, test_envs=(0,), draw=0, trial=0, algorithm="ERM", steps=2, done=True, dataset="Own"
):
    """`accuracies` has, for each step, each domain's (in, out)."""
    run = folder / f"run{len(list(folder.iterdir()))}"
    run.mkdir()
    args = {"dataset": dataset, "algorithm": algorithm, "test_envs": test_envs, "steps": steps}
    args |= {"hparams_seed": draw, "trial_seed": trial}
    records = [
        {"args": args, "step": step}
        | {
            f"env{i}_{cut}_acc": pair[side]
            for i, pair in enumerate(row)
            for side, cut in enumerate(("in", "out"))
        }
        for step, row in enumerate(accuracies)
    ]
    (run / "results.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    if done:
        (run / "done").write_text("done")
    return run


def first_cell(folder, rule):
    return adaptctl.results(folder, rule=rule).tables[0].rows["ERM"][0]


def test_each_rule_reads_what_it_may(tmp_path):
    write_run(tmp_path, [[(0.1, 0.0), (0, 0.9), (0, 0.7)], [(0.2, 0.5), (0, 0.7), (0, 0.9)]])  # a tie
    write_run(tmp_path, [[(0.3, 0.9), (1, 0.1), (1, 0.1)], [(0.4, 0.6), (1, 0.1), (1, 0.1)]], draw=1)
    write_run(tmp_path, [[(1, 1), (0.2, 1), (1, 1)], [(1, 1), (0.6, 0), (1, 1)]], test_envs=[0, 1])
    write_run(tmp_path, [[(1, 1), (1, 1), (0.5, 1)], [(1, 1), (1, 1), (0.3, 0)]], test_envs=[0, 2])
    write_run(tmp_path, [[(1, 1)] * 3] * 2, test_envs=[0, 1], draw=1)  # its other pair is missing
    assert [first_cell(tmp_path, rule).mean for rule in ("training", "leave", "oracle")] == [0.1, 0.2, 0.4]


def test_the_error_is_the_population_deviation_over_root_n(tmp_path):
    for trial, accuracy in enumerate((0.5, 0.6, 0.7)):
        write_run(tmp_path, [[(accuracy, 0), (0, 0)]], trial=trial)
    cell = first_cell(tmp_path, "oracle")
    assert (cell.mean, cell.standard_error, cell.trials) == pytest.approx(
        (0.6, 0.1 * (2 / 3) ** 0.5 / 3**0.5, 3)
    )
    assert adaptctl.results(tmp_path, rule="oracle").warnings == []


def test_what_makes_a_comparison_unfair_is_flagged(cli, tmp_path):
    row = [(0.5, 0.5), (0.5, 0.5)]
    write_run(tmp_path, [row, row])
    write_run(tmp_path, [row], algorithm="IRM", draw=1, steps=9)
    with (write_run(tmp_path, [row], algorithm="IRM", steps=9, done=False) / "results.jsonl").open(
        "a"
    ) as killed:
        killed.write('{"args": {"data')
    text = cli("results", tmp_path).out
    for flag in (
        "unequal steps: 2 (ERM), 9 (IRM)",
        "1 unfinished runs",
        "Fewer than three trials",
        "ERM 1, IRM 2",
        "(oracle)",
    ):
        assert flag in text


def test_every_format_keeps_names_as_text(cli, tmp_path):
    (tmp_path / "runs").mkdir()
    write_run(tmp_path / "runs", [[(0.12345, 0), (0, 0)]], algorithm=r"=a_b|\input{x}%", dataset="<i>")
    for suffix in ("csv", "md", "tex", "txt"):
        for again in ([], ["--force"]):
            assert cli("results", tmp_path / "runs", "--out", tmp_path / f"t.{suffix}", *again).code == 0
    row = read_rows(tmp_path / "t.csv")[0]
    assert (row["algorithm"], row["mean"]) == (r"'=a_b|\input{x}%", "12.3")
    assert r"| =a\_b\|\\input{x}% | 12.3 ± 0.0 | X | X |" in (tmp_path / "t.md").read_text()
    assert r"=a\_b\textbar{}\textbackslash{}input\{x\}\% & 12.3 $\pm$ 0.0" in (tmp_path / "t.tex").read_text()
    assert not re.search(r"(?<!\\)<i>", (tmp_path / "t.md").read_text())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["args", "step", "env0_in_acc", "env1_out_acc"]),
    st.recursive(st.none() | st.floats() | st.text(max_size=3), st.lists, max_leaves=3),
)
def test_a_damaged_record_is_read_or_named(tmp_path_factory, key, junk):
    folder = tmp_path_factory.mktemp("runs")
    file = write_run(folder, [[(0.5, 0.5), (0.5, 0.5)]]) / "results.jsonl"
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: junk}))
    try:
        assert adaptctl.results(folder).runs == 1
    except adaptctl.InputError as error:
        assert "Line 1 of" in str(error)
    shutil.rmtree(folder)
