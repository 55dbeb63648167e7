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
from whycert.subspace.chat.replies import REASONING_REMEDY, Chat, ChatError, Fragment, Refusal, ask
from whycert.subspace.chat.screening import ALLOW, BLOCK, LABELS, Exchange, Screening
from whycert.subspace.designs import Design, by_first_occurrence
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.subspace.inputs.conversations import Conversation
from whycert.subspace.inputs.hashed_words import HashedWords
from whycert.subspace.inputs.prompts import WORD, Prompts
from whycert.subspace.inputs.words import Words, normal_form
from whycert.subspace.probes import Probe, ask_together, decide
from whycert.subspace.rates import exact_rate


class ChatGuard:
    """Blocks a prompt if a chat model refuses it, or enough copies of it with words dropped.

    Whatever talks a model out of refusing often stops working when parts of it go missing, while
    the request itself survives. That is a heuristic: without `features`, nothing is certified. A
    request that fails raises an error, and is never a vote.

    Parameters
    ----------
    model
        A `LocalChat` or whatever it takes, a `ChatEndpoint`, or a function from a list of prompts
        to their replies. A conversation reaches a function as its transcript, a str whose
        `messages` attribute holds the messages.
    judge
        A function of a prompt and its reply, which returns whether that is a refusal. By default
        it is one if it says in English that the model cannot or will not.
    drop_rate, n_samples
        Each of `n_samples` copies loses floor(drop_rate * d) of the d distinct words. A word goes
        wherever it occurs, so that repeating it does not keep it in more copies.
    threshold
        The share of refused copies that blocks the prompt.
    splitter
        What is dropped, as for `Words`; by default words. `LocalChat.tokens` gives its tokens.
    features
        `HashedWords(...)` drops groups of words instead, so that a block can be certified.
    seed
        Fixes which positions each copy loses, to repeat a result. By default one is drawn for each
        prompt, so that a sender cannot know them, and `Screening.seed` keeps it. With `features`
        it is drawn once for the guard, since a certificate covers only the copies of one seed.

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
        features: HashedWords | None = None,
        seed: int | None = None,
    ) -> None:
        self._judge = declines if judge is None else judge
        if isinstance(self._judge, type) or not callable(self._judge):
            raise InputError(
                "judge must be a function of a prompt and its reply, such as PhraseJudge(phrases)."
            )
        exact_rate("threshold", threshold)  # An ensemble would take None for a plurality.
        seed = fresh_seed() if seed is None and features is not None else seed
        self._seed = None if seed is None else require_count("seed", seed, least=0)
        if features is not None and (splitter is not None or not isinstance(features, HashedWords)):
            raise InputError("features must be HashedWords(...), which takes any splitter itself.")
        self._words = features or Words(splitter=WORD if splitter is None else splitter)
        self._ensemble = partial(
            SubspaceEnsemble,
            labels=LABELS,
            drop_rate=drop_rate,
            n_samples=n_samples,
            threshold=threshold,
        )
        self._ensemble(ask)  # It is never asked: this checks the options before a model loads.
        self._chat = as_chat(model)

    def check(self, prompt: Any, /) -> Any:
        """Decide on a prompt or a list of messages, and score its words from the same replies.

        This gives a `Screening`; or a list of them for a list of prompts, which share batches.
        """
        log = _RequestLog(self._chat, self._judge)
        several = Prompts(self._words).several(prompt)
        seeds = [self._next_seed() for _ in several or [prompt]]
        probes = [self._probe(*each, log) for each in zip(several or [prompt], seeds, strict=True)]
        ask_together([(probe, np.ones((1, probe.n_features), bool)) for probe in probes])
        ask_together([(probe, probe.subsets()) for probe in probes])
        found = [_screening(*each, log) for each in zip(probes, seeds, strict=True)]
        return found if several else found[0]

    def blocks(self, prompt: Any, /) -> Any:
        """The decision alone, or a list of them. Copies are sent only until the vote is decided."""
        log = _RequestLog(self._chat, self._judge)
        several = Prompts(self._words).several(prompt)
        probes = [self._probe(each, self._next_seed(), log) for each in several or [prompt]]
        found = list(map(bool, decide(probes)))
        return found if several else found[0]

    def probe(self, prompt: Any, /) -> Probe:
        """For `whycert.evaluation`: a prompt, ready to be decided with words deleted."""
        return self._probe(prompt, self._next_seed(), _RequestLog(self._chat, self._judge))

    def _next_seed(self) -> int:
        return fresh_seed() if self._seed is None else self._seed

    def _probe(self, prompt: Any, seed: int, log: "_RequestLog") -> Probe:
        words = self._words
        if isinstance(words, HashedWords):  # A sender must not know which words share a group.
            words = replace(words, seed=words.seed + seed)
        probe = self._ensemble(log, features=Prompts(words), seed=seed).probe(prompt)
        linked = by_first_occurrence(map(normal_form, probe.pieces.names))
        return replace(probe, checks_whole=True, linked=linked if probe.shrinks else None)


class _RequestLog:
    """A base model that votes by asking the chat model. It keeps each distinct exchange."""

    def __init__(self, chat: Chat, judge: Judge) -> None:
        self._chat, self._judge = chat, judge
        self._exchanges: dict[str, Exchange] = {}
        self._seen: set[bool] = set()

    def __call__(self, prompts: list[str]) -> list[str]:
        known = self._exchanges
        # A copy without a word asks for nothing, so it is not sent.
        new = {_key(each): each for each in prompts if each and _key(each) not in known}
        replies = ask(self._chat, list(new.values()), self._seen) if new else []
        for (key, prompt), reply in zip(new.items(), replies, strict=True):
            self._exchanges[key] = Exchange(str(prompt), str(reply), self._refused(prompt, reply))
        return [BLOCK if each and self.exchange(each).refused else ALLOW for each in prompts]

    def exchange(self, prompt: str) -> Exchange:
        """What happened when this prompt was sent."""
        return self._exchanges[_key(prompt)]

    def _refused(self, prompt: str, reply: str) -> bool:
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
        return bool(refused)


def _key(prompt: str) -> str:
    """What tells two requests apart. A text may imitate the transcript of a conversation."""
    return repr(prompt.messages if isinstance(prompt, Conversation) else prompt)


def _screening(probe: Probe, seed: int, log: _RequestLog) -> Screening:
    pieces, masks = probe.pieces, probe.subsets()
    sent = dict.fromkeys(filter(None, [*pieces.whole(), *pieces.rebuild(masks)]))
    exchanges, votes = tuple(map(log.exchange, sent)), probe.votes(masks)
    origin = replace(pieces.origin, base_vote=int(exchanges[0].refused))
    # Attacks insert words, which only hashed groups cover. And a vote to allow is never final,
    # since an edit can make the model refuse the whole prompt.
    design: Design | None = "fixed" if origin.kind == "group" and probe.winner(votes) else None
    return Screening(
        Attribution(pieces.names, masks, votes, probe.rule, design, origin), exchanges, seed
    )


def fresh_seed() -> int:
    """A seed that nobody can predict, small enough for any JSON reader to keep exactly."""
    return secrets.randbits(53)
