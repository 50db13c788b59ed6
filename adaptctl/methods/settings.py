"""All of a classifier's settings. Their defaults are the `default` profile. Reading them needs no torch."""

from pydantic import Field

from adaptctl.adaptation.settings import AdaptSettings
from adaptctl.data.settings import DataSettings
from adaptctl.errors import InputError
from adaptctl.methods.alignment.settings import AlignmentSettings, FadaSettings
from adaptctl.methods.generalization.settings import ProtocolSettings, TrainSettings
from adaptctl.methods.source_free.settings import AadSettings, ShotSettings
from adaptctl.models.settings import ModelSettings
from adaptctl.settings.profiles import Profile


class Settings(Profile):
    task = "classification"

    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    adapt: AdaptSettings = AdaptSettings()
    shot: ShotSettings = ShotSettings()
    aad: AadSettings = AadSettings()
    alignment: AlignmentSettings = AlignmentSettings()
    fada: FadaSettings = FadaSettings()
    protocol: ProtocolSettings = ProtocolSettings()
    hparams: dict[str, int | float] = Field(default_factory=dict)
    """The training algorithm's own."""

    def check(self, origin: str) -> None:
        if (self.model.resize or self.model.size) < self.model.size:
            raise InputError(f"Bad value in {origin}. model.resize must be at least model.size, or null.")
