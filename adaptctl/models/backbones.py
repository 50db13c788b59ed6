"""Backbones by name. timm is imported only when one is built: a run on cached features never needs it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file
from torch import nn

from adaptctl.artifacts.description import Architecture, HeadLayer
from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError, unknown_name
from adaptctl.models.settings import DetectorModelSettings, ModelSettings
from adaptctl.models.small_networks import LENET, SMALL_NETWORKS

HUB_WEIGHTS = "model.safetensors"
ACTIVATIONS = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "mish": nn.Mish,
    "hardswish": nn.Hardswish,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}


class Backbone(NamedTuple):
    module: nn.Module
    name: str
    """With `options`, enough for `empty_backbone` to rebuild it with no network."""
    options: dict[str, Any]
    preprocessing: Preprocessing


def empty_network(library: str, name: str, options: dict[str, Any]) -> nn.Module:
    if library == "torchvision":
        from torchvision import models

        if name not in models.list_models(models):
            raise InputError(f"This torchvision has no classifier '{name}'. Upgrade torchvision.")
        return models.get_model(name, weights=None, num_classes=options["num_classes"])
    import timm

    if not timm.is_model(name):
        raise InputError(f"This timm ({timm.__version__}) has no backbone '{name}'. Upgrade timm.")
    return timm.create_model(name, pretrained=False, checkpoint_path=None, **({"num_classes": 0} | options))


def empty_backbone(architecture: Architecture) -> nn.Module:
    if architecture.backbone in SMALL_NETWORKS:
        return SMALL_NETWORKS[architecture.backbone]()
    network = empty_network(architecture.library, architecture.backbone, architecture.backbone_options)
    if architecture.removed_layer:
        network.set_submodule(architecture.removed_layer, empty_layers(architecture.hidden_layers))
    return network


def empty_layers(layers: Iterable[HeadLayer]) -> nn.Sequential:
    return nn.Sequential(*map(_empty_layer, layers))


def _empty_layer(layer: HeadLayer) -> nn.Module:
    match layer.kind:
        case "linear":
            return nn.Linear(layer.inputs, layer.outputs)
        case "batch_norm":
            return nn.BatchNorm1d(layer.inputs)
        case "layer_norm":
            return nn.LayerNorm(layer.inputs)
        case activation:
            return ACTIVATIONS[activation]()


def initial_backbone(settings: ModelSettings) -> Backbone:
    """The backbone that a classifier's training starts from."""
    with _loading(settings) as file:
        if settings.backbone in SMALL_NETWORKS:
            return _small(settings, file)
        module, name, options = _from_timm(settings, file, settings.size, num_classes=0)
    preprocessing = _preprocessing(settings, module.pretrained_cfg["mean"], module.pretrained_cfg["std"])
    return Backbone(module, name, options, preprocessing)


def initial_feature_maps(settings: DetectorModelSettings) -> tuple[Any, str, dict[str, Any]]:
    """The same for a detector: the module, its bare name, and what its configuration changes."""
    # timm warns of the pretrained classifier's weights, which a detector rightly has no place for.
    logging.getLogger("timm.models._builder").addFilter(_is_not_about_unused_weights)
    with _loading(settings) as file:
        return _from_timm(settings, file, None, features_only=True)


def _is_not_about_unused_weights(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Unexpected keys")


@contextmanager
def _loading(settings: ModelSettings | DetectorModelSettings) -> Iterator[Path | None]:
    """Yields the file of weights, if the settings name one."""
    file = None if settings.weights in ("pretrained", "random") else Path(settings.weights).expanduser()
    if file and not file.is_file():
        raise InputError(f"model.weights: {file} is not a file. Give one, or 'pretrained' or 'random'.")
    try:
        yield file
    except InputError:
        raise
    except Exception as error:  # from the hub client, a file reader or the model's own constructor
        raise InputError(
            f"Cannot load the backbone '{settings.backbone}' with weights '{settings.weights}': "
            f"{str(error).strip()[:300]}\nCheck the name. With no network, give a file: --set weights=FILE."
        ) from error


def _small(settings: ModelSettings, file: Path | None) -> Backbone:
    name = settings.backbone
    if settings.weights == "pretrained":
        raise InputError(f"{name} has no pretrained weights. Use --profile digits, or --set weights=random.")
    module = SMALL_NETWORKS[name]()
    if file:
        module.load_state_dict(load_file(file))
    mean, std = (0.5, 0.5) if name == LENET else (0.0, 1.0)
    return Backbone(module, name, {}, _preprocessing(settings, (mean,) * 3, (std,) * 3, grey=name == LENET))


def _from_timm(
    settings: ModelSettings | DetectorModelSettings, file: Path | None, size: int | None, **outputs: object
) -> tuple[Any, str, dict[str, Any]]:
    import timm
    from timm.models._hub import load_model_config_from_hf, load_model_config_from_path

    backbone = _downloaded(settings.backbone)
    origin, name = timm.models.parse_model_name(backbone)
    options: dict[str, Any] = {}
    if origin:
        load_config = load_model_config_from_hf if origin == "hf-hub" else load_model_config_from_path
        _, name, options = load_config(name)
    if not timm.is_model(name):
        raise unknown_name("backbone", name, [*timm.list_models(), *SMALL_NETWORKS])
    if (
        not (origin or file)
        and settings.weights == "pretrained"
        and (published := timm.models.get_pretrained_cfg(name))
    ):
        file = _in_hub_cache(published.hf_hub_id, published.hf_hub_filename or HUB_WEIGHTS)
    name = timm.models.split_model_name_tag(name)[0]
    # By the architecture, not a saved config: one that resizes its position table at run time cannot export.
    registered = timm.models.get_pretrained_cfg(name)
    if registered and registered.fixed_input_size:
        if size is None:
            raise InputError(f"{name} takes one image size only. Give a detector a convolutional backbone.")
        options["img_size"] = size
    options.pop("num_classes", None)
    module = timm.create_model(
        backbone,
        pretrained=settings.weights != "random",
        pretrained_cfg_overlay={"file": str(file), "custom_load": file.suffix == ".npz"} if file else None,
        **(options | outputs),
    )
    return module, name, options


def _in_hub_cache(repository: str | None, name: str) -> Path | None:
    """Left to itself, timm asks the hub for a newer version of what it has, at every run."""
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = (repository or "").partition("@")
    found = repository and try_to_load_from_cache(repository, name, revision=revision or None)
    return Path(found) if found and isinstance(found, str) else None


def _downloaded(backbone: str) -> str:
    if not backbone.startswith("hf-hub:"):
        return backbone
    config, weights = (
        _in_hub_cache(backbone.removeprefix("hf-hub:"), name) for name in ("config.json", HUB_WEIGHTS)
    )
    return f"local-dir:{config.parent}" if config and weights else backbone


def _preprocessing(settings: ModelSettings, mean: Any, std: Any, grey: bool = False) -> Preprocessing:
    return Preprocessing(
        size=settings.size,
        resize=settings.resize or settings.size,
        keep_aspect=settings.keep_aspect,
        interpolation=settings.interpolation,
        mean=mean,
        std=std,
        grey=grey,
        stretch="robust",
    )


def blocks_of(backbone: nn.Module) -> list[list[nn.Parameter]]:
    """The parameters block by block, from input to output. A final norm counts with the last block."""
    if not hasattr(backbone, "group_matcher"):
        stages = (child if isinstance(child, nn.Sequential) else [child] for child in backbone.children())
        return [parameters for stage in stages for block in stage if (parameters := list(block.parameters()))]
    from timm.models import group_parameters

    groups = group_parameters(backbone, backbone.group_matcher(coarse=False), return_values=True)  # type: ignore[operator]
    blocks = [groups[index] for index in sorted(groups)]
    if len(blocks) > 1 and all(parameter.ndim == 1 for parameter in blocks[-1]):
        blocks[-2:] = [blocks[-2] + blocks[-1]]
    return blocks
