"""Things that users choose by name: adaptctl's own, and those that other packages add by entry point."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points

from adaptctl.errors import InputError, unknown_name


@dataclass(frozen=True)
class Catalogue[Entry]:
    kind: str
    built_in: Mapping[str, Entry]
    group: str

    def spelling(self, name: str) -> str | None:
        """`name` as it is listed, whatever its letter case."""

        def among(names: Mapping[str, object] | set[str]) -> str | None:
            return next((known for known in sorted(names) if known.lower() == name.lower()), None)

        return among(self.built_in) or among(entry_points(group=self.group).names)

    def find(self, name: str) -> tuple[str, Entry]:
        spelt = self.spelling(name)
        if spelt is None:
            raise unknown_name(self.kind, name, [*self.built_in, *entry_points(group=self.group).names])
        if spelt in self.built_in:
            return spelt, self.built_in[spelt]
        point = entry_points(group=self.group)[spelt]
        try:
            return spelt, point.load()
        except Exception as error:  # another package's import may raise anything
            raise InputError(f"The {self.kind} {spelt} ({point.value}) does not load: {error!r}") from error
