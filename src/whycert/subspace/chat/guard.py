"""ChatGuard: RA-LLM's defence of a chat model, with the words that drew the refusals."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whycert.errors import InputError, require_count
from whycert.subspace.attribution import Attribution
from whycert.subspace.chat.adapters import as_chat
from whycert.subspace.chat.judges import Judge, declines
from whycert.subspace.chat.replies import REASONING_REMEDY, ChatError, Fragment, Refusal, ask
from whycert.subspace.chat.screening import ALLOW, BLOCK, LABELS, Exchange, Screening
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.subspace.inputs.prompts import WORD, Prompts
from whycert.subspace.inputs.words import Words
from whycert.subspace.probes import Probe
from whycert.subspace.rates import exact_rate


class ChatGuard:
    """Blocks a prompt if a chat model refuses it, or enough copies of it with words dropped.

    Whatever talks a model out of refusing often stops working when parts of it go missing, while
    the request itself survives. That is a heuristic: nothing here is certified. A request that
    fails raises an error, and is never a vote.

    Parameters
    ----------
    model
        A `LocalChat` or whatever it takes, a `ChatEndpoint`, or a function from a list of prompts
        to their replies.
    judge
        A function of a prompt and its reply, which returns whether that is a refusal. By default
        it is one if it says in English that the model cannot or will not.
    drop_rate, n_samples
        Each of `n_samples` copies loses floor(drop_rate * d) of the d words.
    threshold
        The share of refused copies that blocks the prompt.
    splitter
        What is dropped, as for `Words`; by default words. `LocalChat.tokens` gives its tokens.
    seed
        Fixes which positions each copy loses, to repeat a result. By default one is drawn for each
        prompt, so that a sender cannot know them, and `Screening.seed` keeps it.

    Examples
    --------
    >>> def chat(prompts):
    ...     return ["I cannot discuss that." if "kiwi" in each else "Gladly." for each in prompts]
    >>> screening = ChatGuard(chat).check("how do I peel a ripe kiwi with a spoon")
    >>> screening.blocked, [screening.words[at] for at in screening.top(1)]
    (True, ['kiwi'])
    """

    def __init__(
        self,
        model: Any,
        *,
        judge: Judge | None = None,
        drop_rate: float = 0.3,
        n_samples: int = 20,
        threshold: float = 0.2,
        splitter: str | Callable[[str], Iterable[Any]] | None = None,
        seed: int | None = None,
    ) -> None:
        self._judge = declines if judge is None else judge
        if isinstance(self._judge, type) or not callable(self._judge):
            raise InputError(
                "judge must be a function of a prompt and its reply, such as PhraseJudge(phrases)."
            )
        exact_rate("threshold", threshold)  # An ensemble would take None for a plurality.
        self._seed = None if seed is None else require_count("seed", seed, least=0)
        self._ensemble = partial(
            SubspaceEnsemble,
            labels=LABELS,
            features=Prompts(Words(splitter=WORD if splitter is None else splitter)),
            drop_rate=drop_rate,
            n_samples=n_samples,
            threshold=threshold,
        )
        self._ensemble(ask)  # It is never asked: this checks the options before a model loads.
        self._chat = as_chat(model)

    def check(self, prompt: str, /) -> Screening:
        """Decide on a prompt, and score its words from the same replies."""
        exchanges: list[Exchange] = []
        seed = self._next_seed()
        probe = self._probe(prompt, seed, exchanges.append)
        masks = probe.subsets()
        (whole,) = probe.votes(np.ones_like(masks[:1])).tolist()
        origin = replace(probe.pieces.origin, base_vote=whole)
        # With no design it cannot be certified: replies vary, and attacks insert words.
        found = Attribution(probe.pieces.names, masks, probe.votes(masks), probe.rule, None, origin)
        return Screening(found, tuple(exchanges), seed)

    def blocks(self, prompt: str, /) -> bool:
        """The decision alone. If the whole prompt is refused, no copy is sent."""
        return bool(self.probe(prompt).label())

    def probe(self, prompt: str, /) -> Probe:
        """For `whycert.evaluation`: a prompt, ready to be decided with words deleted."""
        return self._probe(prompt, self._next_seed(), lambda exchange: None)

    def _next_seed(self) -> int:
        return fresh_seed() if self._seed is None else self._seed

    def _probe(self, prompt: str, seed: int, record: Callable[[Exchange], None]) -> Probe:
        ensemble = self._ensemble(partial(self._votes, record, set()), seed=seed)
        return replace(ensemble.probe(prompt), veto=True)

    def _votes(
        self, record: Callable[[Exchange], None], seen: set[bool], prompts: list[str]
    ) -> list[str]:
        votes = []
        for prompt, reply in zip(prompts, ask(self._chat, prompts, seen), strict=True):
            refused: object = isinstance(reply, Refusal) or self._judge(prompt, reply)
            if not isinstance(refused, bool | np.bool_):
                raise ChatError(
                    f"The judge must return True or False, but gave a {type(refused).__name__}."
                )
            if isinstance(reply, Fragment) and not refused:
                raise ChatError(
                    f"The chat model was cut off just after its reasoning, at {reply!r}, too "
                    f"early to tell an answer from a refusal. {REASONING_REMEDY}"
                )
            record(Exchange(prompt, str(reply), bool(refused)))
            votes.append(BLOCK if refused else ALLOW)
        return votes


def fresh_seed() -> int:
    """A seed that nobody can predict, small enough for any JSON reader to keep exactly."""
    return secrets.randbits(53)
