"""A federation as the steps of an adaptation. It makes its own source model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from adaptctl.adaptation.fitting import Fitting
from adaptctl.artifacts import layout
from adaptctl.artifacts.description import UNKNOWN, Scoring
from adaptctl.artifacts.weights import Weights
from adaptctl.data.site import Site, sample_site
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import KnownFeatures, pictures_of
from adaptctl.export.traced import with_graph
from adaptctl.export.trunk_tracing import checked_on
from adaptctl.federation.coordinator import Coordinator
from adaptctl.federation.fitting import Mismatch, agreed_precision, describe, mismatch
from adaptctl.federation.local import LocalNodes
from adaptctl.federation.messages import Facts, Hello, Message, Nodes
from adaptctl.federation.node import read_node
from adaptctl.federation.progress import Progress
from adaptctl.methods.settings import Settings
from adaptctl.models.devices import choose_compute
from adaptctl.models.weights import initial_weights
from adaptctl.tasks.adapting import Adaptation, Judged, SiteLabels
from adaptctl.tasks.classification.fitting import Candidate, SurveyedSite, encode_site
from adaptctl.tasks.classification.judging import EncodedSite, judged_for_people
from adaptctl.tracking.run import metric_name
from adaptctl.training.inputs import inputs_for
from adaptctl.training.loop import Trainer

CHECKPOINT_FILE = "federation.safetensors"


class Encoded(NamedTuple):
    site: Site
    images: KnownFeatures
    """Through the trunk that every party starts from."""


class Federation(Adaptation[Encoded, Progress]):
    method = "fada"
    settings: Settings
    nodes: Nodes

    def __init__(self, settings: Settings, seed: int, device: str) -> None:
        self.settings, self.seed, self.device = settings, seed, device
        self._compute = choose_compute(device, settings.train.precision)
        self.progress: Progress | None = None
        self._initial: Weights | None = None

    def initial(self, classes: int) -> Weights:
        if self._initial is None:
            self._initial = initial_weights(self.settings.model, classes, self.seed)
        return self._initial

    def local_nodes(self, sources: list[Path]) -> LocalNodes:
        folders = [source.resolve().name for source in sources]
        names = [
            name if folders.count(name) == 1 else f"{name}-{number}"
            for number, name in enumerate(folders, start=1)
        ]
        nodes = [
            read_node(source, name, self.settings, self.initial, self.device)
            for source, name in zip(sources, names, strict=True)
        ]
        self.other_inputs = [node.fingerprint for node in nodes]
        return LocalNodes(nodes)

    def admit(self, hello: Hello) -> str | None:
        """Why a node may not join a run that has begun."""
        if self.progress is None:
            return None
        if hello.name not in self.progress.names:
            return f"This run has begun without a node called {hello.name}. Check --name."
        return self._mismatch(hello, self.progress)

    def _mismatch(self, hello: Hello, progress: Progress) -> str | None:
        initial = self.initial(len(progress.classes))
        return mismatch(hello, describe(progress.names[0], progress.classes, initial, self.settings))

    def plan(self, site: Path) -> Site:
        return sample_site(site, self.settings.adapt.max_images, self.seed, decode=False)

    def encode(self, site: Site, fitting: Fitting) -> Encoded:
        """The nodes are met first, since only they know the classes."""
        self.progress = self._begin(fitting.checkpoints / CHECKPOINT_FILE)
        initial = self.initial(len(self.progress.classes))
        self.settings = agreed_precision(self.settings, initial)
        images, files = encode_site(initial, site, self._engine)
        return Encoded(site._replace(files=files), images)

    def fit(self, encoded: Encoded, fitting: Fitting) -> Progress:
        progress, loop = self.progress, self.settings.train
        assert progress
        initial = self.initial(len(progress.classes))
        inputs, trainer = (
            inputs_for(encoded.images, initial, loop, self._engine),
            Trainer.of(fitting, loop.precision),
        )
        coordinator = Coordinator(self.nodes, initial, inputs, self.settings, trainer, progress)
        coordinator.run(fitting.checkpoints / CHECKPOINT_FILE)
        rounds = zip(progress.attention, progress.bytes_per_round(), strict=True)
        for number, (weights, size) in enumerate(rounds, start=1):
            shares = {
                f"attention/{metric_name(progress.names.index(name), name)}": share
                for name, share in weights.items()
            }
            fitting.record(shares | {"bytes": size}, number)
        return progress

    def judge(self, encoded: Encoded, candidate: Progress, labels: SiteLabels) -> Judged:
        (site, images), classes = encoded, candidate.classes
        initial = with_graph(self.initial(len(classes)))
        source, last = (
            initial.with_tensors(
                {name: one.contiguous().numpy() for name, one in candidate.tensors[kind].items()}
            )
            for kind in ("source", "weights")
        )
        last = checked_on(last, pictures_of(images, last))
        images = KnownFeatures(images.images, source.trunk_digest, images.features(source, self._engine))
        surveyed = EncodedSite(
            site.root, site.files, SurveyedSite.of(source, None, images, self._engine, self.seed)
        )
        known, models = labels.by_image([UNKNOWN, *classes]), (source, Scoring())
        judged = judged_for_people(
            surveyed, Candidate(last), classes, {"source": models}, known, self.seed, candidate.attention
        )
        sent = "".join(json.dumps(line) + "\n" for line in candidate.sent).encode()
        return replace(
            judged, draft=judged.draft._replace(files={**judged.draft.files, layout.SENT_FILE: sent})
        )

    @property
    def _engine(self) -> Engine:
        return Engine.beside(self._compute, int8=self.settings.model.int8_features)

    def _begin(self, checkpoint: Path) -> Progress:
        resuming = checkpoint.exists()
        hellos = sorted(self.nodes.gather(all_needed=not resuming), key=lambda hello: hello.name)
        progress = (
            Progress.load(checkpoint)
            if resuming
            else Progress([hello.name for hello in hellos], hellos[0].classes, [])
        )
        for hello in hellos:
            progress.sent.extend(Message(Facts(kind="hello", hello=hello)).record(hello.name, 0))
            if cause := self._mismatch(hello, progress):
                raise Mismatch(cause)
        return progress
