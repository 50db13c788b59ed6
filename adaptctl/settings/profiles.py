"""From a profile and `--set` overrides to checked settings."""

from collections.abc import Collection, Iterable, Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from adaptctl.errors import InputError, unknown_name
from adaptctl.records import Record, StrPath, first_problem, flatten
from adaptctl.settings.yaml_files import lower_keys, read_yaml

Overrides = Mapping[str, object]
SOURCE_SECTIONS = ("data", "model", "train", "protocol", "hparams")

BARE_SECTIONS = ("model", "data", "tdd", "fada", "alignment", "protocol")
"""Where a bare key is looked for, after the command's own section."""


class Profile(Record):
    """All the settings of one task, in sections."""

    task: ClassVar[str]

    @classmethod
    def load(
        cls,
        profile: StrPath | None,
        overrides: Overrides | None,
        stage: str = "train",
        train_defaults: Overrides | None = None,
    ) -> Self:
        """A bare key such as `epochs` is of the section `stage`. The profile beats `train_defaults`."""
        return override(_read_profile(profile or "default", cls, train_defaults), overrides or {}, stage)

    def check(self, origin: str) -> None:
        """Refuse values that do not fit each other."""


def shipped_profiles() -> dict[str, Traversable]:
    found = files("adaptctl.profiles").iterdir()
    return {file.name.removesuffix(".yaml"): file for file in found if file.name.endswith(".yaml")}


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """Values stay text, which each setting's own type then converts."""
    overrides: dict[str, object] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write it as --set key=value.")
        overrides[key] = None if value == "null" else value
    return overrides


def adaptation_settings[Kind: "Profile"](
    recipe: Kind,
    profile: StrPath | None,
    overrides: Overrides | None,
    method_values: Overrides | None = None,
    fixed_sections: Collection[str] = SOURCE_SECTIONS,
) -> Kind:
    """From weakest to strongest: the model's recipe, a profile, the values that define the method, `--set`.

    A profile replaces only the sections that concern adaptation.
    """
    fixed = {section: getattr(recipe, section) for section in fixed_sections if hasattr(recipe, section)}
    base = _read_profile(profile, type(recipe)).replace(**fixed) if profile else recipe
    return override(override(base, method_values or {}, "adapt"), overrides or {}, "adapt", fixed)


def for_adaptation(overrides: Overrides) -> dict[str, object]:
    """Of what was set for training and adapting together, the keys that name a section of the latter."""
    return {k: v for k, v in overrides.items() if "." in k and k.split(".")[0] not in SOURCE_SECTIONS}


def stated_task(profile: StrPath | None) -> object:
    return _profile_tree(profile).get("task") if profile else None


def _profile_tree(profile: StrPath) -> dict[str, Any]:
    shipped = shipped_profiles()
    file = shipped.get(str(profile), Path(profile))
    if not file.is_file():
        raise unknown_name("profile or file", str(profile), shipped)
    tree = lower_keys(read_yaml(file, f"The profile {profile}"), 2)
    if not isinstance(tree, dict):
        raise InputError(f"The profile {profile} must map sections, such as 'train:', to their settings.")
    tree = {
        key: value for key, value in tree.items() if value is not None
    }  # a section with nothing left in it
    if (base := tree.pop("base", None)) is None:
        return tree
    if not isinstance(base, str) or base not in shipped:
        raise unknown_name(f"base in the profile {profile}", base if isinstance(base, str) else "", shipped)
    inherited = _profile_tree(base)
    both = [key for key in tree if isinstance(tree[key], dict) and isinstance(inherited.get(key), dict)]
    return inherited | tree | {key: inherited[key] | tree[key] for key in both}


def _read_profile[Kind: "Profile"](
    profile: StrPath, kind: type[Kind], train_defaults: Overrides | None = None
) -> Kind:
    tree = _profile_tree(profile)
    if train_defaults and isinstance(stated := tree.get("train", {}), dict):
        tree["train"] = {**train_defaults, **stated}
    if tree.pop("task", kind.task) != kind.task:
        raise InputError(f"The profile {profile} is not for {kind.task}. Choose another.")
    return _checked(tree, f"the profile {profile}", kind)


def override[Kind: "Profile"](
    base: Kind, overrides: Overrides, stage: str = "train", fixed: Collection[str] = ()
) -> Kind:
    tree = base.model_dump()
    known = dict(flatten(tree))
    prefixes = ["", *(f"{name}." for name in (stage, *BARE_SECTIONS))]
    for key, value in overrides.items():
        spellings = [prefix + key for prefix in prefixes]
        full_key: str | None = next((spelling for spelling in spellings if spelling in known), None)
        if full_key is None:
            raise _unknown_setting(key.split("."), tree, stage)
        sections, name = full_key.split(".")[:-1], full_key.rpartition(".")[2]
        if sections[0] in fixed:
            raise InputError(f"{full_key} was fixed when the model was made. Give it to `train` instead.")
        section = tree
        for section_name in sections:
            section = section[section_name]
        section[name] = str(value) if isinstance(value, Path) else value
    return _checked(tree, "--set", type(base))


def _unknown_setting(key: list[str], tree: Mapping[str, object], stage: str | None = None) -> InputError:
    known = [name for name, _ in flatten(tree)]
    if key[0] in tree:
        return unknown_name("setting", ".".join(key), (name for name in known if name.startswith(key[0])))
    if len(key) > 1 or stage is None:
        return unknown_name("section", key[0], tree)
    bare = [name.partition(".")[2] for name in known if name.partition(".")[0] in (stage, *BARE_SECTIONS)]
    return unknown_name("setting", key[0], bare)


def _checked[Kind: "Profile"](tree: Mapping[str, object], origin: str, kind: type[Kind]) -> Kind:
    try:
        settings = kind.model_validate(tree)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "extra_forbidden":
            unknown = _unknown_setting(list(map(str, problem["loc"])), kind().model_dump())
            raise InputError(f"In {origin}: {unknown}") from error
        raise InputError(f"Bad value in {origin}. {first_problem(error)}.") from error
    settings.check(origin)
    return settings
