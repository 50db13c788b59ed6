"""Multi-source SHOT: adapt each source model on its own, and average their probabilities."""

from adaptctl.methods.interface import Outcome, Peer, Setup
from adaptctl.methods.source_free.distil import Distillation, distil
from adaptctl.methods.source_free.shot import fit_shot


def shot_multi(setup: Setup) -> Outcome:
    """The paper deploys the ensemble. Here the first model learns its answers, and is deployed alone."""
    first = Peer(setup.classifier, setup.inputs, list(range(setup.classifier.hypothesis.out_features)))
    members = [first, *setup.peers]
    adapted = [
        fit_shot(setup, member.classifier, member.inputs, name=f"shot-{index}")
        for index, member in enumerate(members)
    ]
    votes = [
        objective.infer(member.inputs)[1].softmax(dim=1)[:, member.columns]
        for objective, member in zip(adapted, members, strict=True)
    ]
    distil(setup, Distillation(setup, sum(votes[1:], votes[0]) / len(votes)))
    return Outcome()
