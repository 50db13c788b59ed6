"""Changing what a site runs. Each change is one step: the rename that replaces `model.onnx`."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from adaptctl.artifacts import layout
from adaptctl.artifacts.description import ID_KEY, ID_LENGTH, PRECISION_KEY, VariantName
from adaptctl.artifacts.identity import stored_ids
from adaptctl.data.site import SiteRecord
from adaptctl.errors import InputError
from adaptctl.fleet.history import Event, History, Hold, KeptWeights, Model
from adaptctl.fleet.layout import SitePlace
from adaptctl.fleet.store import FileStore
from adaptctl.fleet.summary import write_summary
from adaptctl.outputs import LOCK_FILE, replacing, restore_replaced
from adaptctl.records import file_digest
from adaptctl.runtime.providers import SESSION_ERRORS, read_metadata

PATIENCE_SECONDS = 120
log = logging.getLogger(__name__)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class SiteBusy(InputError):
    pass


@contextmanager
def locked(place: SitePlace, patience: float = PATIENCE_SECONDS) -> Iterator[FleetSite]:
    """Each site has its own lock, so that one can be rolled back while the others are rolled out."""
    place.folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(place.folder / LOCK_FILE, timeout=patience)
    try:
        lock.acquire()
    except Timeout:
        raise SiteBusy(f"Another run is working on the site {place.name}. Wait for it.") from None
    try:
        yield FleetSite(place)
    finally:
        lock.release()


class FleetSite:
    def __init__(self, place: SitePlace) -> None:
        self.place, self._store = place, FileStore(place.fleet)
        self.history = History.at(place) or History()

    def recover(self) -> None:
        """Finish or forget what a killed run began, and take in what the user did by hand."""
        place = self.place
        restore_replaced(place.model)
        for draft in place.folder.glob("*.draft"):
            draft.unlink()
        if place.next_history.exists() and History.read(place.next_history) == self.history:
            self._finish()
        place.next_history.unlink(missing_ok=True)
        if not self._adopt() and (deployed := self.history.deployed) and not place.onnx.exists():
            self._restore(deployed, place.onnx)

    def save(self, **changes: Any) -> None:
        self.history = self.history.replace(**changes)
        with replacing(self.place.history) as draft:
            self.history.write(draft)

    def record(
        self, events: Sequence[Event], model: Model | None, hold: Hold | None, *, by_user: bool
    ) -> None:
        """Add the events, and with the last of them deploy `model`. None leaves the one that is."""
        if self._adopt() and not by_user:  # the file came while this run was at work
            model, hold = None, self.history.hold
        before = self.history.deployed
        self.history = _extended(self.history, events, model or before, hold)
        if model is None or model == before:
            self.save()
            write_summary(self.place.fleet)
            return
        self._announce()
        self._restore(model, self.place.onnx)
        self._finish()

    def note(self, events: Sequence[Event], hold: Hold | None) -> None:
        """Add events that change no model. They are saved with the next change, or not at all."""
        self.history = _extended(self.history, events, self.history.deployed, hold)

    def keep_file(self, file: Path, weights: str | None = None) -> Model:
        """Store an ONNX file. It enters the history when it is deployed."""
        digest = self._store.put(file)
        try:
            facts = read_metadata(file)
        except SESSION_ERRORS:
            facts = {}
        stated = facts.get(ID_KEY, digest[:ID_LENGTH])
        return self.history.model(digest) or Model(
            model_id=stated,
            sha256=digest,
            precision=facts.get(PRECISION_KEY),
            weights=weights or self._weights_behind(stated),
        )

    def keep_weights(self, folder: Path, variant: VariantName) -> str:
        """Store all that a variant of a model folder needs, and return its id."""
        description = layout.read_model_description(folder)
        identity = stored_ids(folder, description, variant).model
        if identity in self.history.weights:
            return identity
        needed = {layout.intact_weights(folder, description, name).name for name in ("source", variant)}
        needed |= {layout.DESCRIPTION_FILE, layout.SETTINGS_FILE, layout.DRIFT_FILE, layout.HELD_OUT_FILE}
        needed |= {layout.TRUNK_FILE, layout.SUMMARY_FILE}
        files = {name: self._store.put(folder / name) for name in sorted(needed) if (folder / name).is_file()}
        is_source = variant == "source"
        if (folder / layout.SITE_DATA_FILE).is_file():
            record = SiteRecord.read(folder / layout.SITE_DATA_FILE)
            is_source = is_source or (variant == "current" and record.current_source == identity)
            with tempfile.TemporaryDirectory() as scratch:
                record.abridged().write(short := Path(scratch, layout.SITE_DATA_FILE))
                files[short.name] = self._store.put(short)
        kept = KeptWeights(variant=variant, origin="source" if is_source else "adapted", files=files)
        self.history = self.history.replace(weights=self.history.weights | {identity: kept})
        return identity

    @contextmanager
    def lend_weights(self, identity: str) -> Iterator[Path]:
        """A model folder that deploys the kept weights, for as long as it is needed."""
        kept = self.history.weights[identity]
        with tempfile.TemporaryDirectory() as scratch:
            for name, digest in kept.files.items():
                self._store.get(digest, Path(scratch, name))
            description = layout.read_model_description(Path(scratch)).deploying(kept.variant)
            description.write(Path(scratch, layout.DESCRIPTION_FILE))
            yield Path(scratch)

    def _weights_behind(self, stated: str) -> str | None:
        """Of a file that this fleet did not export just now: one of its own, or one made from its folder."""
        if known := next(
            (one for one in self.history.models if one.model_id == stated and one.weights), None
        ):
            return known.weights
        folder = self.place.model
        if (folder / layout.DESCRIPTION_FILE).is_file():
            description = layout.read_model_description(folder)
            for variant in description.variants:
                if stated in stored_ids(folder, description, variant):
                    return self.keep_weights(folder, variant)
        return None

    def _adopt(self) -> bool:
        """Whether `model.onnx` was the user's. It then enters the history, and stays."""
        onnx, deployed = self.place.onnx, self.history.deployed
        if not onnx.is_file() or (deployed and file_digest(onnx) == deployed.sha256):
            return False
        model = self.keep_file(onnx)
        log.warning(
            "%s is not the file that adaptctl put there. It stays, as the model %s.", onnx, model.model_id
        )
        self.history = _extended(self.history, [by_hand(self.history, model, "found")], model, "pinned")
        self._announce()
        self._finish()
        return True

    def _announce(self) -> None:
        with replacing(self.place.next_history) as draft:
            self.history.write(draft)

    def _finish(self) -> None:
        """All that follows from a new `model.onnx`. It may run again after a kill."""
        place, previous = self.place, self.history.previous
        write_summary(place.fleet)
        if previous:
            if place.previous.is_file() and not self.history.model(file_digest(place.previous)):
                self.history = self.history.replace(
                    models=[*self.history.models, self.keep_file(place.previous)]
                )
            self._restore(previous, place.previous)
        self.save()
        place.next_history.unlink()

    def _restore(self, model: Model, file: Path) -> None:
        with replacing(file) as draft:
            self._store.get(model.sha256, draft)


def by_hand(history: History, model: Model, kind: Literal["found", "deployed"]) -> Event:
    """The user's choice of a model, which is also their word on the latest candidate."""
    is_candidate = model.weights is not None and model.weights == history.variants.get("candidate")
    how = "put the model {} at model.onnx" if kind == "found" else "deployed the model {}"
    return Event(
        kind=kind,
        date=now(),
        verdict="accept" if is_candidate else "keep-source",
        reasons=[f"You {how.format(model.model_id)}."],
    )


def _extended(history: History, events: Sequence[Event], model: Model | None, hold: Hold | None) -> History:
    """Only the last of the events changes the deployed model."""
    *earlier, last = events
    before = history.deployed
    added = [one.replace(in_use=before and before.sha256, hold=history.hold) for one in earlier]
    added.append(last.replace(in_use=model and model.sha256, hold=hold))
    is_new = model is not None and history.model(model.sha256) is None
    return history.replace(events=history.events + added, models=history.models + [model] * is_new)
