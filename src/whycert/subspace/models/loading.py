"""Hugging Face classifiers from a name, a folder or an object, checked."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from whycert.display import listing
from whycert.errors import ModelError

_UNLIMITED = 1_000_000  # A tokenizer that knows no limit reports a huge one.


def require_extra() -> None:
    """Raise unless the packages for neural models are installed."""
    if absent := [name for name in ("torch", "transformers") if not find_spec(name)]:
        raise ModelError(
            f"A Hugging Face model needs {' and '.join(absent)}. Run: pip install 'whycert[neural]'"
        )


def load_config(name: str | os.PathLike[str], role: str = "classifier") -> Any:
    """The configuration in a folder or on the hub."""
    from transformers import AutoConfig

    if isinstance(name, os.PathLike) and not Path(name).is_dir():
        raise ModelError(f"{name} is not a folder. Pass the one that save_pretrained() wrote.")
    return pretrained(AutoConfig, name, role)


def load_network(name: str | os.PathLike[str], new_labels: Sequence[Any] | None = None) -> Any:
    """A trained classifier; or, given new labels, a network whose head is yet to be trained."""
    import transformers

    config = load_config(name)
    if type(config) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        loader = transformers.AutoModelForSequenceClassification
    else:
        loader = transformers.AutoModelForImageClassification
    if new_labels is not None:
        config.id2label = dict(enumerate(map(str, new_labels)))
        config.label2id = {label: at for at, label in config.id2label.items()}
        config.problem_type = "single_label_classification"
        return pretrained(loader, name, config=config, ignore_mismatched_sizes=True)
    network, report = pretrained(loader, name, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise ModelError(
            f"{name} is not a trained classifier: it lacks {listing(missing, most=2)}, so its "
            "votes would be random. Train it with fine_tune(), or choose a fine-tuned model."
        )
    return network


def load_preprocessor(network: Any) -> Any:
    """The tokenizer or image processor that was saved with a network."""
    from transformers import AutoImageProcessor, AutoTokenizer

    remedy = "Pass (model, tokenizer), or (model, image_processor)."
    if not (name := network.name_or_path):
        raise ModelError(f"This {type(network).__name__} does not say how to read inputs. {remedy}")
    if reads_images(network):
        return pretrained(AutoImageProcessor, name)
    tokenizer = pretrained(AutoTokenizer, name)
    # From a folder without one, transformers makes a tokenizer that knows no word.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ModelError(f"{name} holds no tokenizer. Save it there too. Or: {remedy}")
    return tokenizer


def require_classifier(network: Any) -> None:
    """Raise unless the network gives a text or an image exactly one label."""
    import transformers

    inner = network.get_base_model() if hasattr(network, "get_base_model") else network
    name = type(inner).__name__
    lineage = " ".join(kind.__name__ for kind in type(inner).__mro__)
    if not isinstance(inner, transformers.PreTrainedModel) or not re.search(
        "For(Sequence|Image)Classification", lineage
    ):
        raise ModelError(
            f"A {name} is not a sequence or image classifier. Load the model with "
            "AutoModelForSequenceClassification or AutoModelForImageClassification, or wrap it "
            "in a function from a batch of inputs to their labels."
        )
    config = network.config
    if config.num_labels < 2 or config.problem_type in ("regression", "multi_label_classification"):
        raise ModelError(
            f"This {name} gives scores or several labels at once, and a vote is one label. "
            "Wrap it in a function that decides, such as by a cut-off."
        )


def require_classifying(pipeline: Any) -> None:
    """Raise for any other kind of pipeline, such as zero-shot, whose model answers another task."""
    from transformers import ImageClassificationPipeline, TextClassificationPipeline

    if not isinstance(pipeline, ImageClassificationPipeline | TextClassificationPipeline):
        raise ModelError(
            f"A {type(pipeline).__name__} does more than run a classifier. "
            "Wrap it in a function from a batch of inputs to their labels."
        )


def reads_images(network: Any) -> bool:
    """Whether the network takes pixels rather than tokens."""
    return bool(network.main_input_name == "pixel_values")


def label_names(config: Any) -> tuple[str, ...]:
    """The labels in the order of the logits. A repeated name, as in ImageNet, gets its id."""
    names = [config.id2label[at] for at in range(config.num_labels)]
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(names))


def token_limit(network: Any, tokenizer: Any) -> int:
    """The most tokens that the network reads."""
    limit = getattr(network.config, "max_position_embeddings", None) or _UNLIMITED
    positions = getattr(
        getattr(network.base_model, "embeddings", None), "position_embeddings", None
    )
    # RoBERTa and its kin start counting positions after the padding index.
    if (padding := getattr(positions, "padding_idx", None)) is not None:
        limit -= padding + 1
    return int(min(limit if limit > 0 else _UNLIMITED, tokenizer.model_max_length))


def pretrained(
    loader: Any, name: str | os.PathLike[str], role: str = "classifier", **options: Any
) -> Any:
    """What a loader finds in a folder or on the hub, without running code from there."""
    try:
        return loader.from_pretrained(os.fspath(name), trust_remote_code=False, **options)
    except (ImportError, OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot load {os.fspath(name)!r} as a Hugging Face {role} ({cause:.300}). "
            "Check the name or folder. Load a model that runs its own code yourself, and pass it."
        ) from error
