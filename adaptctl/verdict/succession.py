"""Should a new source model, as it is, replace a site's model that came from an earlier source?

The user rolled it out on purpose, so it replaces an earlier source unless something speaks against it. An
adapted model knows the site, and gives way only to evidence.
"""

from collections.abc import Sequence

from adaptctl.adaptation.survey import Survey
from adaptctl.arrays import Floats
from adaptctl.verdict import checks
from adaptctl.verdict.classifier import DEPLOYED_MODEL_MARGIN
from adaptctl.verdict.estimates import agreement, measure_match, measure_shift
from adaptctl.verdict.findings import Finding, new_source_replaces, new_source_waits
from adaptctl.verdict.spot_check import Tally

TOLERATED_LOSS = 0.02
WORTH_ASKING = 0.05
"""The share of scenes on which the two must differ before a person is troubled."""


def judge_new_source(
    site: Survey,
    consensus: Floats,
    deployed_logits: Floats,
    classes: Sequence[str],
    tally: Tally,
    *,
    is_adapted: bool,
) -> Finding:
    """`tally` is of the site's labels, with the new source as the challenger."""
    deployed, source = site.by_scene(deployed_logits).argmax(1), site.source_labels
    if tally.is_clear or tally.losses > tally.wins:
        counts = (
            f"it has {tally.wins} of their disputed, labelled images right, and that model {tally.losses}"
        )
        if tally.wins > tally.losses:
            return new_source_replaces(counts)
        return new_source_waits(counts, asks=not (tally.is_clear and is_adapted))
    can_judge = checks.check_size(site) is None
    gain = agreement(consensus, source) - agreement(consensus, deployed)
    is_worse = can_judge and (
        gain < -TOLERATED_LOSS
        or checks.check_collapse(deployed, source, deployed, classes)
        or (not is_adapted and checks.check_borders(site, deployed, source))
    )
    if is_worse:
        return new_source_waits("it fits the site's groups of similar scenes less well", asks=not is_adapted)
    if not is_adapted:
        return new_source_replaces("that is an earlier source, and nothing speaks for it")
    if can_judge and checks.check_shift(measure_shift(site)):
        return new_source_replaces("the site looks like the new source's own images")
    doubt = checks.check_match(site, measure_match(site), deployed, source) or checks.check_tangle(
        site, deployed, consensus.argmax(1)
    )
    if can_judge and gain >= DEPLOYED_MODEL_MARGIN and not doubt:
        return new_source_replaces(f"similar scenes side with it, by {100 * gain:.1f} points")
    changed = checks.share(deployed != source)
    why = f"they differ on {changed:.0%} of the scenes, with no clear evidence that it is better"
    return new_source_waits(why, asks=changed >= WORTH_ASKING)
