"""The verdict's checks. Each reads only the classes that a candidate picks, never its confidence."""

import math
from collections.abc import Sequence

import numpy as np

from adaptctl.adaptation.survey import Survey
from adaptctl.arrays import Floats, Indices, Mask, chosen, entropy
from adaptctl.verdict.estimates import agreement, measure_explained
from adaptctl.verdict.findings import Finding

REJECTED_SHARE = 0.01
FEWEST_SCENES = 40
FEWEST_SCENES_A_CLASS = 3  # with fewer, a scene's neighbours are mostly of other classes
SMALLEST_SHIFT = 0.03
SMALLEST_GAIN = 0.005
SMALLEST_GAIN_UNKNOWN_SHIFT = 0.035  # an unshifted site also shows a small gain, and it is false
DISPUTE_COST = 0.2
FIRM_LEAD = 0.8  # in standardised scores, where the winning class averages 1
OVERRULED_SHARE = 0.02
COLLAPSE_RATIO = 0.5
EXTRA_CUT = 0.06
UNFAMILIAR_SHARE = 0.6
LEAST_MATCH = 0.6
LEAST_MATCH_OF_TWO = 0.8  # two classes have one contrast, and any split along it matches well
LEAST_MATCH_OF_WEIGHTS = 0.35
LEAST_EXPLAINED = 0.15
FEW_CHANGES = 0.02  # so few cannot cost more than two points
TANGLED_CUT = 0.18


def check_size(site: Survey) -> Finding | None:
    needed = max(FEWEST_SCENES, round(FEWEST_SCENES_A_CLASS * _classes_in_use(site.source_labels)))
    if site.scenes >= needed:
        return None
    text = f"The {len(site.rows)} images show only {site.scenes} distinct scenes; judging needs {needed}."
    return Finding("review", text)


def check_shift(shift: float | None) -> Finding | None:
    if shift is None or shift >= SMALLEST_SHIFT:
        return None
    return Finding("keep-source", "The site looks like the source, so there is no shift to adapt to.")


def check_familiarity(share: float | None) -> Finding | None:
    if share is None or share < UNFAMILIAR_SHARE:
        return None
    return Finding("review", f"{share:.0%} of the scenes are unlike anything in the source.")


def check_collapse(
    deployed: Indices, candidate: Indices, opinion: Indices, names: Sequence[str]
) -> Finding | None:
    if _classes_in_use(candidate) >= COLLAPSE_RATIO * min(
        _classes_in_use(deployed), _classes_in_use(opinion)
    ):
        return None
    largest = int(np.bincount(candidate).argmax())
    text = (
        f"The candidate has collapsed onto few classes: it calls {share(candidate == largest):.0%} "
        f"of the scenes '{names[largest]}', up from {share(deployed == largest):.0%}."
    )
    return Finding("keep-source", text)


def check_overruling(
    site: Survey, deployed: Indices, candidate: Indices, names: Sequence[str]
) -> Finding | None:
    """Adaptation should settle the source's close calls. Overturning firm ones splits or swaps classes."""
    scores = site.smoothed_scores()
    lead = chosen(scores, deployed) - chosen(scores, candidate)
    overruled = lead > FIRM_LEAD
    if share(overruled) < OVERRULED_SHARE or overruled.sum() < 3:
        return None
    old, new = divmod(
        int(np.bincount((deployed * site.classes + candidate)[overruled]).argmax()), site.classes
    )
    moved = share(candidate[deployed == old] == new)
    text = (
        f"A class may be {'swapped' if moved > 0.8 else 'split'}: the candidate calls {moved:.0%} of "
        f"'{names[old]}' '{names[new]}', and overrules a firm answer of the source "
        f"on {share(overruled):.0%} of all scenes."
    )
    return Finding("review", text)


def least_match(site: Survey) -> float:
    return LEAST_MATCH_OF_TWO if site.classes == 2 else LEAST_MATCH


def trusts_names(site: Survey, match: float) -> bool:
    """Weights lean away from their classes' means, the more the longer they were trained. So without a
    summary a lower match will do, if the classes are much of what varies at the site.
    """
    if match >= least_match(site):
        return True
    by_weights = site.summary is None and site.classes > 2
    return by_weights and match >= LEAST_MATCH_OF_WEIGHTS and measure_explained(site) >= LEAST_EXPLAINED


def check_match(site: Survey, match: float, deployed: Indices, candidate: Indices) -> Finding | None:
    """The consensus finds the site's groups, but only the source names them, and it may misname them all."""
    changed = share(candidate != deployed)
    if trusts_names(site, match) or changed < FEW_CHANGES:
        return None
    text = (
        f"The candidate changes {changed:.0%} of the answers, and nothing shows that the source's classes "
        f"are where it thinks they are: their match is {match:.2f}, and trusting them needs "
        f"{least_match(site)}. A spot check would settle it."
    )
    return Finding("review", text)


def check_tangle(site: Survey, deployed: Indices, candidate: Indices) -> Finding | None:
    """The consensus assumes that look-alikes share a class. Here even its own answer says they do not."""
    changed, cut = share(candidate != deployed), site.cut(candidate)
    if cut < TANGLED_CUT or changed < FEW_CHANGES:
        return None
    text = (
        f"The candidate changes {changed:.0%} of the answers, at a site whose classes are tangled: it parts "
        f"{cut:.0%} of look-alike pairs, so similar scenes are no evidence. A spot check would settle it."
    )
    return Finding("review", text)


def check_borders(site: Survey, deployed: Indices, candidate: Indices) -> Finding | None:
    before, after = site.cut(deployed), site.cut(candidate)
    if after <= before + EXTRA_CUT:
        return None
    text = f"The candidate parts look-alike scenes more often: {after:.0%} of pairs, up from {before:.0%}."
    return Finding("review", text)


def check_gain(
    site: Survey, deployed: Indices, candidate: Indices, opinion: Floats, margin: float
) -> Finding:
    changed = candidate != deployed
    gain = agreement(opinion, candidate) - agreement(opinion, deployed)
    # The second opinion errs too, most of all on the changes that it disputes.
    doubt = DISPUTE_COST * share(changed & (candidate != opinion.argmax(1)))
    needed = margin + doubt + (SMALLEST_GAIN_UNKNOWN_SHIFT if site.summary is None else SMALLEST_GAIN)
    facts = f"The candidate changes {share(changed):.1%} of the answers"
    if gain >= needed:
        return Finding("accept", f"{facts}, and similar scenes side with it, by {100 * gain:.1f} points.")
    if share(changed) < 2 * SMALLEST_GAIN:
        return Finding("keep-source", f"{facts}, too few to matter.")
    if gain <= -needed:
        return Finding(
            "keep-source", f"{facts}, and similar scenes side against it, by {-100 * gain:.1f} points."
        )
    return Finding(
        "review", f"{facts}, with no clear evidence that it is better. A spot check would settle it."
    )


def check_rejections(rejected: Mask | None) -> Finding | None:
    """Open-set SHOT always finds some images to reject, and without labels nothing shows whether rightly."""
    if rejected is None or share(rejected) < REJECTED_SHARE:
        return None
    return Finding(
        "review", f"The candidate calls {share(rejected):.0%} of the images unknown. Look at them."
    )


def _classes_in_use(labels: Indices) -> float:
    return math.exp(entropy(np.bincount(labels) / len(labels)))


def share(mask: Mask) -> float:
    return float(mask.mean())
