"""Finding a Hugging Face image classifier, and loading it with none of its repository's code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from logging import CRITICAL
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError, RepositoryNotFoundError

from adaptctl.errors import InputError, name_some
from adaptctl.models.importers.hub_configs import CONFIG

# In order of preference. The index of a sharded model matches too.
WEIGHTS = (("model.safetensors*", "model-*.safetensors"), ("pytorch_model.bin*", "pytorch_model-*.bin"))
ONLY_LOCAL_FILES: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
EXPORT_IT = "Export it to ONNX yourself, and import that file."


def load_classifier(place: str) -> tuple[Path, Any]:
    """The folder, and the model in fp32 and eval mode. Weights are fetched only for a classifier."""
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    from transformers import AutoModelForImageClassification

    folder = _folder(place, ("*config.json",))
    config = _classifier_config(place, folder)
    for patterns in WEIGHTS:
        folder = _folder(place, patterns)
        if any(folder.glob(patterns[0])):
            break
    else:
        raise InputError(f"{place} has no weights: no model.safetensors and no pytorch_model.bin. Add them.")
    with _loading(place):
        model, report = AutoModelForImageClassification.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            weights_only=True,
            use_kernels=False,
            attn_implementation="eager",  # the config could name a kernel to download
            ignore_mismatched_sizes=True,  # refused below, by name
            output_loading_info=True,
            **ONLY_LOCAL_FILES,
        )
    # transformers fills what it does not find with random numbers.
    if random := sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}):
        raise InputError(
            f"{place} is not a trained classifier: its weights lack {name_some(random, 3)}, or have another "
            f"shape than its {CONFIG} says. Give a model that was saved with its classification head."
        )
    # Checkpoints that began as a bare backbone keep its pooler, which a classifier does not call.
    if unused := sorted(name for name in report["unexpected_keys"] if "pooler" not in name):
        raise InputError(
            f"{type(model).__name__} has no place for {name_some(unused, 3)} of {place}, and leaving it out "
            f"could change the answers. {EXPORT_IT}"
        )
    return folder, model.eval()


def load_processor(folder: Path) -> Any:
    from transformers import AutoImageProcessor

    with _loading(f"the image processor of {folder}"):
        return AutoImageProcessor.from_pretrained(folder, backend="pil", **ONLY_LOCAL_FILES)


def _folder(place: str, patterns: tuple[str, ...]) -> Path:
    if (local := Path(place).expanduser()).is_dir():
        return local
    try:
        return Path(snapshot_download(place, allow_patterns=list(patterns)))
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise InputError(
            f"{place} is neither a folder nor a model that the Hugging Face hub gives you. Check the name. "
            "A private or gated model needs `hf auth login`."
        ) from error
    except Exception as error:  # the hub client passes on those of its HTTP library
        cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error
        raise InputError(
            f"{place} is not a folder, and cannot be fetched from the Hugging Face hub ({_gist(cause)}). "
            "Check the name and the network, or download the model elsewhere and give its folder."
        ) from error


def _classifier_config(place: str, folder: Path) -> Any:
    from transformers import (
        CONFIG_MAPPING,
        MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING,
        AutoConfig,
        PreTrainedConfig,
    )

    if not (folder / CONFIG).is_file():
        raise InputError(f"{place} has no {CONFIG}. Give a folder that `save_pretrained` wrote.")
    with _loading(place):
        fields, _ = PreTrainedConfig.get_config_dict(folder, local_files_only=True)
    own_code = fields.get("auto_map") or {}
    if own_code and (
        "AutoModelForImageClassification" in own_code or fields.get("model_type") not in CONFIG_MAPPING
    ):
        raise InputError(f"{place} needs code from its repository, which adaptctl never runs. {EXPORT_IT}")
    if fields.get("quantization_config"):
        raise InputError(f"{place} is quantised. Give the model that it was made from.")
    with _loading(place):
        config = AutoConfig.from_pretrained(folder, **ONLY_LOCAL_FILES)
    saved_as = (config.architectures or [config.model_type])[0]
    if type(config) not in MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        raise InputError(f"{place} is a {saved_as}, not an image classifier. Give one of those.")
    if (config.architectures and "ForImageClassification" not in saved_as) or fields.get("num_classes") == 0:
        raise InputError(
            f"{place} is a {saved_as} with no trained classification head. Give a model that was fine-tuned "
            "to classify images, or make one with `adaptctl train`."
        )
    if config.problem_type not in (None, "single_label_classification") or config.num_labels < 2:
        task = "multi-label" if config.problem_type == "multi_label_classification" else "a regression model"
        raise InputError(f"{place} is {task}. Give a model that picks one of two or more classes.")
    return config


@contextmanager
def _loading(what: str) -> Iterator[None]:
    """Without transformers' progress bars and reports, whose findings are put in our own words."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity(CRITICAL)
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    except Exception as error:  # from a file reader, or the model's own constructor
        raise InputError(
            f"Cannot load {what}: {_gist(error)}\nCopy it again, or upgrade transformers."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _gist(error: BaseException) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
