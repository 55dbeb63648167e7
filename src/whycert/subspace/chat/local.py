"""A transformers chat model that runs here. torch loads only once one is made."""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from whycert.errors import InputError, ModelError, require_count
from whycert.subspace.chat import reasoning
from whycert.subspace.chat.replies import MAX_TOKENS, Truncated, encodable, messages, require_system
from whycert.subspace.inputs.conversations import Conversation
from whycert.subspace.models import loading
from whycert.subspace.models.hugging_face import TooLongError, inferring, place

_TOKENS = 2048, 16_384  # the most in one batch, on a CPU and on anything else
_SLOT = "\ue000prompt\ue000"  # marks where a template puts the prompt
_GREEDY = {"do_sample": False, "num_beams": 1, "temperature": None, "top_p": None, "top_k": None}


class LocalChat:
    """A causal language model with a chat template, as a function from prompts to replies.

    Decoding is greedy.

    Parameters
    ----------
    model
        A name on the hub, a folder, a text-generation pipeline, a model, or a pair of a model and
        its tokenizer.
    system
        The system prompt. The guard never drops any of it.
    max_tokens
        How much of each reply is generated.
    device
        As for `HuggingFaceModel`.
    """

    def __init__(
        self,
        model: Any,
        *,
        system: str | None = None,
        max_tokens: int = MAX_TOKENS,
        device: Any = None,
    ) -> None:
        self.system = require_system(system)
        self.max_tokens = require_count("max_tokens", max_tokens, least=1)
        if isinstance(model, str) and "://" in model:  # It is not quoted: it may hold a password.
            raise ModelError(
                "Got an address, not a model's name. Pass it as an endpoint's base_url."
            )
        loading.require_extra()
        is_ours, tokenizer = isinstance(model, str | os.PathLike), None
        if is_ours:
            model = _load(model)
        elif isinstance(model, tuple) and len(model) == 2:
            model, tokenizer = model
        elif hasattr(model, "postprocess"):  # a pipeline
            device = model.device if device is None else device
            model, tokenizer = model.model, model.tokenizer
        if not getattr(model, "can_generate", bool)() or model.config.is_encoder_decoder:
            raise ModelError(
                f"A {type(model).__name__} is not a causal language model. Load one with "
                "AutoModelForCausalLM, or pass a function from a list of prompts to their replies."
            )
        self.tokenizer = loading.load_preprocessor(model) if tokenizer is None else tokenizer
        if not getattr(self.tokenizer, "chat_template", None):
            raise ModelError(
                "This model's tokenizer has no chat template. Choose its chat or instruct version."
            )
        added = self.tokenizer.added_tokens_decoder
        special = {number: token.content for number, token in added.items() if token.special}
        self._controls = list(special.values())
        # The delimiters of reasoning are decoded even where they are special tokens.
        self._skipped = {
            number
            for number in {*special, *self.tokenizer.all_special_ids}
            if not reasoning.is_delimiter(self.tokenizer.convert_ids_to_tokens(number))
        }
        self.network = place(model, device, in_place=is_ours)

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        """The start of the model's reply to each prompt."""
        import torch

        rows = [self.encode(each) for each in ([prompts] if isinstance(prompts, str) else prompts)]
        longest = max(map(len, rows), default=0) + self.max_tokens
        if longest > (limit := loading.token_limit(self.network, self.tokenizer)):
            raise TooLongError(
                f"A prompt and its reply take {longest:,} tokens, and the model reads {limit:,}. "
                "Shorten the prompt: a guard that cut it would not see all of it."
            )
        size = max(1, _TOKENS[self.network.device.type != "cpu"] // longest)
        order, replies = sorted(range(len(rows)), key=lambda at: len(rows[at])), [""] * len(rows)
        # Some templates open the model's reasoning themselves, and it must not pass for a reply.
        opening = reasoning.left_open(self._rendered(_SLOT).rpartition(_SLOT)[2])
        with inferring(self.network), torch.inference_mode():
            for start in range(0, len(order), size):
                places = order[start : start + size]
                outputs = self._generate([rows[at] for at in places])
                for at, tokens in zip(places, outputs, strict=True):
                    replies[at] = self._decode(opening, tokens)
        return replies

    def encode(self, prompt: str) -> list[int]:
        """A prompt's tokens inside the chat template. A control token in the prompt stays text."""
        encode = self.tokenizer.encode
        options = {"add_special_tokens": False, "verbose": False}
        if not any(control in prompt for control in self._controls):
            return list(encode(self._rendered(prompt), **options))
        texts, slots = [prompt], _SLOT
        if isinstance(prompt, Conversation):
            texts = [prompt[start:end] for _, start, end in prompt.parts]
            slots = prompt.with_texts([_SLOT] * len(texts))
        first, *others = self._rendered(slots).split(_SLOT)
        if len(others) != len(texts):
            raise ModelError(
                "The prompt holds one of the model's control tokens, and its chat template does "
                "not show each message once, so that token cannot be kept as text."
            )
        tokens = list(encode(first, **options))
        for text, after in zip(texts, others, strict=True):
            tokens += encode(encodable(text), split_special_tokens=True, **options)
            tokens += encode(after, **options)
        return tokens

    def tokens(self, text: str) -> list[tuple[int, int]]:
        """The spans of a text's tokens, as a guard's `splitter`. A character is never split."""
        if not self.tokenizer.is_fast:
            raise InputError("This tokenizer cannot say where its tokens lie. Drop words instead.")
        encoded = self.tokenizer(
            encodable(text),
            add_special_tokens=False,
            return_offsets_mapping=True,
            verbose=False,
        )
        cuts = sorted({0, len(text), *(end for _, end in encoded["offset_mapping"])})
        return [(end - len(text[start:end].lstrip()), end) for start, end in pairwise(cuts)]

    def __repr__(self) -> str:
        name = self.network.name_or_path or type(self.network).__name__
        return f"<LocalChat: {name!r} on {self.network.device}>"

    def _rendered(self, prompt: str) -> str:
        from jinja2 import TemplateError

        try:
            text: str = self.tokenizer.apply_chat_template(
                messages(self.system, prompt),
                add_generation_prompt=True,
                tokenize=False,
                enable_thinking=False,
            )
        except TemplateError as error:
            raise ModelError(
                f"The model's chat template fails ({error!s:.200}). "
                "If it takes no system prompt, leave that out."
            ) from None
        return text

    def _generate(self, rows: list[list[int]]) -> list[list[int]]:
        import torch

        known = self.tokenizer.pad_token_id, self.tokenizer.eos_token_id, 0
        padding, width = next(token for token in known if token is not None), max(map(len, rows))
        tokens = [[padding] * (width - len(row)) + row for row in rows]
        seen = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
        output = self.network.generate(
            input_ids=torch.tensor(tokens, device=self.network.device),
            attention_mask=torch.tensor(seen, device=self.network.device),
            max_new_tokens=self.max_tokens,
            pad_token_id=padding,
            **_GREEDY,
        )
        return list(output[:, width:].tolist())

    def _decode(self, opening: str, tokens: list[int]) -> str:
        kept = [token for token in tokens if token not in self._skipped]
        text: str = opening + self.tokenizer.decode(kept)
        # Output that ended by itself ends in a special token: the end of its turn, or padding.
        return text if tokens[-1] in self._skipped else Truncated(text)


def _load(name: str | os.PathLike[str]) -> Any:
    from transformers import AutoModelForCausalLM

    loading.load_config(name, "chat model")
    network, report = loading.pretrained(
        AutoModelForCausalLM, name, "chat model", output_loading_info=True
    )
    if report["missing_keys"]:
        raise ModelError(f"{name} lacks a language model's weights. Choose a chat model.")
    return network
