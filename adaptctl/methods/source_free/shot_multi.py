"""Multi-source SHOT: adapt each source model on its own, and average their probabilities."""

from adaptctl.methods.source_free.distil import Distillation, distil
from adaptctl.methods.source_free.shot import fit_shot
from adaptctl.methods.source_free.task import Outcome, Peer, Task


def shot_multi(task: Task) -> Outcome:
    """The paper deploys the ensemble. Here the first model learns its answers, and is deployed alone."""
    first = Peer(task.classifier, task.inputs, list(range(task.classifier.hypothesis.out_features)))
    members = [first, *task.peers]
    adapted = [
        fit_shot(task, member.classifier, member.inputs, name=f"shot-{index}")
        for index, member in enumerate(members)
    ]
    votes = [
        objective.infer(member.inputs)[1].softmax(dim=1)[:, member.columns]
        for objective, member in zip(adapted, members, strict=True)
    ]
    distil(task, Distillation(task, sum(votes[1:], votes[0]) / len(votes)))
    return Outcome()
