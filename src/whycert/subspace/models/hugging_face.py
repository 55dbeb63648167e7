"""A Hugging Face text or image classifier as a base model. torch loads only once one is made."""

import copy
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from whycert.display import counted, listing
from whycert.errors import InputError, ModelError
from whycert.subspace.inputs.patches import read_pixels
from whycert.subspace.models import loading
from whycert.subspace.origin import Kind
from whycert.subspace.voting import VotingRule

# The most in one forward pass, on a CPU and on anything else.
_TOKENS = 2048, 32_768
_IMAGES = 8, 64

# Classifiers whose head reads only the first token: their layers, and where a layer's attention
# ends. From there on, the last layer treats each token apart, so the others need not be computed.
_FIRST_TOKEN_HEADS = {
    "BertForSequenceClassification": ("encoder.layer", "attention.output"),
    "DistilBertForSequenceClassification": ("transformer.layer", "sa_layer_norm"),
    "RobertaForSequenceClassification": ("encoder.layer", "attention.output"),
    "XLMRobertaForSequenceClassification": ("encoder.layer", "attention.output"),
}


class TooLongError(InputError):
    """A text has more tokens than the model reads."""


class HuggingFaceModel:
    """A Hugging Face sequence or image classifier, as a function from a batch to its labels.

    `SubspaceEnsemble` makes one from a name, folder or object. Make it yourself to set options.
    Texts of equal length run together, so nothing is padded.

    Parameters
    ----------
    model
        A name on the hub, a folder, a pipeline, a model, or a pair of a model and its tokenizer
        or image processor.
    labels
        Names for the model's outputs, in their order. By default those in its configuration.
    device
        Where to run; by default a GPU if there is one. A pipeline, or a model that is already
        on a GPU, stays where it is. An object that must move is copied, and is not changed.
    truncate
        Whether to cut the end off a text that is too long for the model, instead of refusing it.
    """

    def __init__(
        self,
        model: Any,
        *,
        labels: Iterable[Any] | None = None,
        device: Any = None,
        truncate: bool = False,
    ) -> None:
        loading.require_extra()
        is_ours, preprocessor = isinstance(model, str | os.PathLike), None
        if is_ours:
            model = loading.load_network(model)
        elif isinstance(model, tuple) and len(model) == 2:
            model, preprocessor = model
        elif hasattr(model, "postprocess"):  # a pipeline
            loading.require_classifying(model)
            device = model.device if device is None else device
            model, preprocessor = model.model, model.image_processor or model.tokenizer
        loading.require_classifier(model)
        self.preprocessor = (
            loading.load_preprocessor(model) if preprocessor is None else preprocessor
        )
        self.reads: Kind = "patch" if loading.reads_images(model) else "word"
        if (self.reads == "word") != hasattr(self.preprocessor, "model_max_length"):
            wanted = "tokenizer" if self.reads == "word" else "image processor"
            given = type(self.preprocessor).__name__
            raise ModelError(f"This model needs its {wanted}, not a {given}.")
        self.network, self.truncate = place(model, device, in_place=is_ours), truncate
        self.labels: tuple[Any, ...] = loading.label_names(model.config)
        if labels is not None:
            known, self.labels = self.labels, VotingRule.checked(labels, None).labels
            if len(self.labels) != len(known):
                raise InputError(
                    f"labels must name the model's outputs in order: {listing(known)}."
                )

    @property
    def mask_token(self) -> str | None:
        """The tokenizer's own mask token, if it has one."""
        return getattr(self.preprocessor, "mask_token", None)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        """The label of each text or image: the one that it gets when it runs alone."""
        import torch

        inputs = [inputs] if isinstance(inputs, str) else inputs
        votes = np.zeros(len(inputs), np.intp)
        passes = self._text_passes if self.reads == "word" else self._image_passes
        with inferring(self.network), torch.inference_mode():
            for places, tensors in passes(inputs) if len(inputs) else ():
                votes[places] = self._decide(tensors)
        return [self.labels[vote] for vote in votes]

    def probabilities(self, inputs: Sequence[Any]) -> NDArray[np.float64]:
        """Each text's or image's probability of each label."""
        import torch

        found = np.zeros((len(inputs), len(self.labels)))
        passes = self._text_passes if self.reads == "word" else self._image_passes
        with inferring(self.network), torch.inference_mode():
            for places, tensors in passes(inputs) if len(inputs) else ():
                found[places] = self._finite_logits(tensors).double().softmax(dim=1).numpy()
        return found

    def visible(self, text: str) -> str:
        """The start of a text that `truncate` leaves."""
        if not self.truncate or not self.remark([text]):
            return text
        if not self.preprocessor.is_fast or self.preprocessor.truncation_side != "right":
            raise TooLongError("This tokenizer cannot say where it cuts a text. Shorten the text.")
        offsets = self.encode([text], return_offsets_mapping=True)["offset_mapping"][0]
        return text[: max(end for _, end in offsets)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model and its tokenizer or image processor, to be loaded by folder."""
        self.network.save_pretrained(folder)
        self.preprocessor.save_pretrained(folder)

    def answering(self, labels: tuple[Any, ...]) -> Self:
        """The model, answering with an ensemble's labels: its own names, or their ids."""
        if set(self.labels) <= set(labels):
            return self
        if set(labels) != set(range(len(self.labels))):
            raise InputError(
                f"This model's labels are {listing(self.labels)}, not {listing(labels)}. Leave "
                "labels out, give their ids, or rename them with HuggingFaceModel(labels=...)."
            )
        renamed = copy.copy(self)
        renamed.labels = tuple(sorted(labels))
        return renamed

    def remark(self, whole: Sequence[Any]) -> str | None:
        """What an attribution should say of a text that `truncate` cuts."""
        if self.reads != "word" or not self.truncate:
            return None
        length = len(self.preprocessor(list(whole), verbose=False)["input_ids"][0])
        if length <= (limit := loading.token_limit(self.network, self.preprocessor)):
            return None
        return (
            f"The text has {length:,} tokens, and the model reads {limit:,}. "
            "Any longer subset lost its end."
        )

    def encode(self, inputs: Sequence[Any], **options: Any) -> Any:
        """What the tokenizer or image processor makes of a batch."""
        if self.reads == "patch":
            grey = getattr(self.network.config, "num_channels", 3) == 1
            pictures = [_as_picture(image).convert("L" if grey else "RGB") for image in inputs]
            return self.preprocessor(pictures, return_tensors="pt")
        limit = loading.token_limit(self.network, self.preprocessor)
        if self.truncate:
            options |= {"truncation": True, "max_length": limit}
        # Tokenizers refuse a lone surrogate, which a badly decoded text may hold.
        texts = [text.encode(errors="replace").decode() for text in inputs]
        encoded = self.preprocessor(texts, verbose=False, **options)
        if (longest := max(map(len, encoded["input_ids"]))) > limit:
            raise TooLongError(
                f"A text for the model has {counted(longest, 'token')}, and it reads {limit:,}. "
                "Drop words instead of masking them, raise drop_rate, or allow the end to be cut "
                "with HuggingFaceModel(..., truncate=True)."
            )
        return encoded

    def logits(self, tensors: Any) -> Any:
        """The network's outputs for an encoded batch, on its device and in its precision."""
        device, dtype = self.network.device, self.network.dtype
        moved = {
            name: tensor.to(device, dtype if tensor.is_floating_point() else None)
            for name, tensor in tensors.items()
        }
        with _first_token_only(self.network):
            return self.network(**moved, return_dict=True).logits

    def __repr__(self) -> str:
        name = self.network.name_or_path or type(self.network).__name__
        return f"<HuggingFaceModel: {name!r} on {self.network.device}>"

    def _text_passes(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Any]]:
        import torch

        encoded, by_length = self.encode(texts), defaultdict(list)
        for at, tokens in enumerate(encoded["input_ids"]):
            by_length[len(tokens)].append(at)
        if 0 in by_length:
            raise InputError(
                f"The tokenizer finds no token in {texts[by_length[0][0]]!r:.80}, so the model "
                "cannot vote on it. Use a splitter that leaves such words out."
            )
        # Without a padding token, a decoder takes only one text at a time.
        alone = getattr(self.network.config, "pad_token_id", None) is None
        for length, group in by_length.items():
            size = 1 if alone else max(1, _TOKENS[self.network.device.type != "cpu"] // length)
            for start in range(0, len(group), size):
                places = group[start : start + size]
                columns = {name: [rows[at] for at in places] for name, rows in encoded.items()}
                yield (
                    places,
                    {name: torch.from_numpy(np.array(rows)) for name, rows in columns.items()},
                )

    def _image_passes(self, images: Sequence[Any]) -> Iterator[tuple[list[int], Any]]:
        size = _IMAGES[self.network.device.type != "cpu"]
        for start in range(0, len(images), size):
            batch = images[start : start + size]
            yield list(range(start, start + len(batch))), self.encode(batch)

    def _finite_logits(self, tensors: Any) -> Any:
        logits = self.logits(tensors).float().cpu()
        if not logits.isfinite().all():
            raise ModelError("The model gave logits that are not finite. Load it in float32.")
        return logits

    def _decide(self, tensors: Any) -> list[int]:
        import torch

        logits = self._finite_logits(tensors)
        votes: list[int] = logits.argmax(dim=1).tolist()
        # Rounding varies with the batch, and a vote must not. So close calls are run again alone.
        best = logits.topk(2).values
        precision = torch.finfo(self.network.dtype).eps
        if self.reads == "patch" and self.network.device.type == "cuda":
            precision = max(precision, 2**-10)  # By default, cuDNN convolves in TensorFloat-32.
        noise = precision**0.5 * logits.abs().amax(dim=1).clamp(min=1)
        if len(votes) > 1:
            for at in torch.nonzero(best[:, 0] - best[:, 1] < noise).flatten().tolist():
                (votes[at],) = self._decide({name: t[at : at + 1] for name, t in tensors.items()})
        return votes


def place(network: Any, device: Any, *, in_place: bool) -> Any:
    """The network on a device, which is by default a GPU if there is one."""
    import torch

    if device is None:
        if network.device.type != "cpu":
            return network
        device = "cuda" if torch.cuda.is_available() else "cpu"
        device = "mps" if torch.backends.mps.is_available() else device
    try:
        target = torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise InputError(
            f"Cannot use the device {device!r} ({error!s:.120}). Pass 'cpu', or leave it out."
        ) from None
    if target == network.device:
        return network
    return (network if in_place else copy.deepcopy(network)).to(target)


@contextmanager
def inferring(network: Any) -> Iterator[None]:
    """Turn dropout off, and leave a user's network as it was."""
    training = [module for module in network.modules() if module.training]
    network.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def _first_token_only(network: Any) -> Iterator[None]:
    """Skip the last feed-forward block for tokens that the head never reads."""
    kind = type(network)
    paths = kind.__module__.startswith("transformers.") and _FIRST_TOKEN_HEADS.get(kind.__name__)
    if not paths or network.config.chunk_size_feed_forward or network.training:
        yield  # Training may compute a layer again later, and must then get the same shapes.
        return
    attention = network.base_model.get_submodule(paths[0])[-1].get_submodule(paths[1])
    with attention.register_forward_hook(lambda module, inputs, states: states[:, :1]):
        yield


def _as_picture(image: Any) -> Any:
    """A Pillow image, since a processor would take an array's 0 to 1 for nearly black."""
    from PIL import Image

    pixels, container = read_pixels(image, "The image")
    pixels = np.moveaxis(pixels, 0, -1) if container == "tensor" and pixels.ndim == 3 else pixels
    scale = 255 if pixels.dtype.kind in "bf" else 1
    if not 0 <= pixels.min() <= pixels.max() <= 255 / scale or pixels.shape[2:] > (4,):
        raise InputError(
            f"The image has shape {pixels.shape}, and values of dtype {pixels.dtype} from "
            f"{pixels.min():.3g} to {pixels.max():.3g}. Pass plain pixels, as whole numbers up to "
            "255 or floats up to 1: the model's processor normalises them itself."
        )
    pixels = pixels if pixels.dtype == np.uint8 else np.rint(pixels * scale).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
