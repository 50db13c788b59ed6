from pathlib import Path

import numpy as np
import pytest

from adaptctl.runtime.detector import Found
from adaptctl.verdict.box_counts import Period, failure
from adaptctl.verdict.box_survey import BoxSurvey
from adaptctl.verdict.detector import judge_boxes

CLASSES = ["car", "bike"]


def survey(objects=range(5), flukes=0, stump=False, faint=0, images=40, score=0.8):
    """`objects` are found in both views, the last being a bike; `flukes` in only one. `faint` score low."""

    def view(image, shift):
        places = [(20 * number + 200 * image, 0, int(number == 4)) for number in objects]
        places += [(20 * number + 200 * image, 100 + shift, 0) for number in range(flukes)] + [
            (0, 500, 0)
        ] * stump
        table = np.array(places, np.float32).reshape(-1, 3)
        scores = score + np.random.default_rng(image).uniform(0, 0.1, len(table)).astype(np.float32)
        scores[len(objects) - faint : len(objects)] -= 0.5
        return Found(
            np.hstack([table[:, :2], table[:, :2] + 10]), scores, table[:, 2].astype(int), (9000, 600)
        )

    plain, altered = ([view(image, shift) for image in range(images)] for shift in (0, 50))
    return BoxSurvey([Path(f"{image}.jpg") for image in range(images)], plain, altered)


def periods(*rates):
    return [Period(10 * (index + 1), 40, [round(40 * rate), 0]) for index, rate in enumerate(rates)]


@pytest.mark.parametrize(
    ("before", "after", "decision", "reason"),
    [
        (survey(flukes=1, faint=1), survey(), "accept", "against 80% before"),
        (survey(flukes=3), survey(), "review", "far fewer 'car': 160 boxes, down from 280"),
        (survey(range(5, 8), faint=3), survey(), "accept", "best boxes"),
        (survey(range(0)), survey(), "accept", "against 0% before"),
        (survey(), survey(flukes=2, faint=2), "keep-source", "again in another view"),
        (survey(flukes=1, score=0.55), survey(flukes=1, score=0.89), "review", "no clear evidence"),
        (survey(flukes=2), survey(range(4)), "keep-source", "'bike' is starving"),
        (survey(flukes=2), survey(range(0)), "keep-source", "confident of only 0 boxes"),
        (survey(range(0)), survey(range(0)), "review", "confident of only 0 boxes"),
        (survey(range(3), flukes=2), survey(range(3), stump=True), "review", "recur in one place"),
        (survey(flukes=1, faint=1, stump=True), survey(stump=True), "accept", "best boxes"),
        (survey(flukes=2, images=10), survey(images=10), "review", "only 10 distinct images"),
    ],
)
def test_verdicts(before, after, decision, reason):
    verdict = judge_boxes(before, after, [], CLASSES)
    assert (verdict.decision, reason in " ".join(verdict.reasons)) == (decision, True), verdict


def test_a_candidate_must_also_beat_the_source():
    verdict = judge_boxes(survey(flukes=3, faint=3), survey(flukes=1, faint=1), [], CLASSES, source=survey())
    assert (verdict.decision, verdict.reasons[1][:19]) == ("keep-source", "Against the source:")


def test_starvation_and_runaway_growth():
    assert failure(periods(0.1, 0.3, 1, 2, 3, 3, 3, 3.2)) is None
    assert failure(periods(*[0] * 8)) is None
    assert "fell from 2.0 a view to 0.1" in failure(periods(2, 2, 2, 1, 0.2, 0.1, 0))
    runaway = periods(2, 2, 2, 2, 2, 2, 2, 2, 6, 20, 60)
    assert "ran away" in failure(runaway)
    assert judge_boxes(survey(flukes=2), survey(), runaway, CLASSES).decision == "keep-source"
