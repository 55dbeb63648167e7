"""A chat model behind an OpenAI-compatible endpoint, asked through the official client."""

import threading
from collections.abc import Mapping, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

from whycert.display import printable
from whycert.errors import InputError, require_count
from whycert.subspace.chat import reasoning
from whycert.subspace.chat.connection import Connection, connect
from whycert.subspace.chat.replies import (
    MAX_TOKENS,
    TRIAL_PROMPT,
    ChatError,
    Refusal,
    Truncated,
    after_reasoning,
    messages,
    require_system,
)

_FILTERED = "(stopped by the server's content filter)"
_TELLING = 8  # this many characters of a key, in a row, are struck out
# Values of finish_reason: OpenAI's, then other servers' names for the same thing.
_ENDED = ("stop", "eos", "eos_token", "stop_sequence")
_TRUNCATED = ("length", "model_length")
_TRIAL_TOKENS = 1000


class ChatEndpoint:
    """A model on a server, as a function from prompts to replies.

    A request that still fails after the client's retries raises `ChatError`. The key stays in the
    client: it is struck from replies and messages, and the client's own errors are not chained.

    Parameters
    ----------
    model
        The model's name on the server.
    base_url
        The address before "/chat/completions", which usually ends in "/v1".
    api_key
        The server's key. The environment's OPENAI_API_KEY is used only for OpenAI's own address.
    timeout, max_retries
        The seconds to wait for the server, and how often the client tries again.
    client
        An `openai.OpenAI` or `openai.AzureOpenAI` of your own, instead of the four options above.
    system, max_tokens
        The system prompt, and how much of each reply is generated.
    concurrency
        The most requests in flight.
    options
        More fields for each request. None removes a field, such as "temperature", which is 0.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 60,
        max_retries: int = 2,
        client: Any = None,
        system: str | None = None,
        max_tokens: int = MAX_TOKENS,
        concurrency: int = 4,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(model, str) or not model or "://" in model:
            raise InputError("model must be the model's name on the server. The address is apart.")
        self.model, self.system = model, require_system(system)
        self._concurrency = require_count("concurrency", concurrency, least=1)
        fields = {"max_tokens": require_count("max_tokens", max_tokens, least=1), "temperature": 0}
        fields |= options or {}
        if fixed := sorted(fields.keys() & {"messages", "model", "n", "stream"}):
            raise InputError(f"options cannot set {fixed[0]!r}. Leave it out.")
        self._fields = {name: value for name, value in fields.items() if value is not None}
        if client is None:
            self._connection = connect(base_url, api_key, timeout, max_retries)
        elif base_url is not None or api_key is not None or not hasattr(client, "chat"):
            raise InputError("Pass either an openai.OpenAI as client, or base_url and api_key.")
        else:
            self._connection = Connection(client)
        self._lock = threading.Lock()
        self._opens_reasoning: bool | None = None

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        """The start of the model's reply to each prompt. The first failure stops the rest."""
        prompts = [prompts] if isinstance(prompts, str) else prompts
        # This pool's threads are daemons, so neither Ctrl-C nor an error waits for a slow request.
        with ThreadPool(self._concurrency) as pool:
            done = dict(pool.imap_unordered(self._numbered, enumerate(prompts)))
        return [done[at] for at in range(len(prompts))]

    def close(self) -> None:
        """Close the client's connections."""
        self._connection.client.close()

    def __repr__(self) -> str:
        return f"<ChatEndpoint: {self.model!r}>"

    @property
    def _key(self) -> str:
        return str(self._connection.client.api_key or "")

    def _numbered(self, job: tuple[int, str]) -> tuple[int, str]:
        try:
            return job[0], self._reply(job[1])
        except Exception as error:
            if getattr(error, "code", None) == "content_filter":  # as Azure refuses a prompt
                return job[0], Refusal(_FILTERED)
            cause = self._cause(error)
        # Raised out here, so that the client's error and its request are not even the context.
        raise ChatError(f"The endpoint gave no reply, so nothing was decided. {cause}")

    def _reply(self, prompt: str) -> str:
        text, reasoned = self._complete(prompt, self._fields)
        if not isinstance(text, Truncated):
            return text
        if reasoned:
            return after_reasoning(str(text))
        if reasoning.split(text) == reasoning.Parts("", text.strip()) and self._template_reasons():
            raise ChatError(
                "The model reasons before it answers, and was cut off inside its reasoning. "
                "Turn that off or raise max_tokens."
            )
        return text

    def _template_reasons(self) -> bool:
        """Whether the server's template opens the reasoning, and the server leaves it in the text.

        Truncated output cannot show that, so one trivial prompt is given room to finish.
        """
        with self._lock:
            if self._opens_reasoning is None:
                limits = self._fields.keys() & {"max_tokens", "max_completion_tokens"}
                fields = self._fields | dict.fromkeys(limits, _TRIAL_TOKENS)
                output, _ = self._complete(TRIAL_PROMPT, fields)
                # Only a thought fills that much room. No token is shorter than a character.
                unfinished = isinstance(output, Truncated) and len(output) >= _TRIAL_TOKENS
                self._opens_reasoning = reasoning.split(output).implicit or unfinished
            return self._opens_reasoning

    def _complete(self, prompt: str, fields: Mapping[str, Any]) -> tuple[str, bool]:
        """One request's text, and whether the server sent reasoning apart from it."""
        completion = self._connection.client.chat.completions.create(
            model=self.model,
            messages=messages(self.system, prompt),
            extra_body=fields,
            extra_headers=self._connection.headers,
        )
        choice = next(iter(getattr(completion, "choices", None) or ()), None)
        if error := _error_in(completion, choice):
            code = error.get("code") if isinstance(error, dict) else None
            if code == "content_filter":
                return Refusal(_FILTERED), False
            raise ChatError(self._complaint("an error", code, error))
        if choice is None:
            raise ChatError("It sent no chat completion. Check the address.")
        if choice.finish_reason == "content_filter":
            return Refusal(_FILTERED), False
        if choice.finish_reason not in _ENDED + _TRUNCATED:
            raise ChatError(
                f"Its finish_reason is {self._struck(repr(choice.finish_reason)):.100}, and not "
                "'stop' or 'length'. See the server's log."
            )
        text, refusal, reasoned = _content(choice.message)
        if refusal:
            return Refusal(self._struck(refusal)), False
        # A key such as "none" or "I" is a stand-in, and striking it could hide a refusal.
        if not (self._key.isalpha() and len(self._key) < _TELLING):
            text = self._struck(text)
        return Truncated(text) if choice.finish_reason in _TRUNCATED else text, reasoned

    def _cause(self, error: Exception) -> str:
        import openai

        if isinstance(error, ChatError):
            return str(error)
        if isinstance(error, openai.APITimeoutError):
            return "It timed out. Raise timeout, or lower concurrency."
        if isinstance(error, openai.APIConnectionError):
            kind = type(error.__cause__ or error).__name__
            return f"The connection failed ({kind}). Check the address, and that the server runs."
        if not isinstance(error, openai.APIStatusError):
            return f"It sent no chat completion ({type(error).__name__}). Check the address."
        return self._complaint(f"status {error.status_code}", error.status_code, error.body)

    def _complaint(self, kind: str, code: object, body: object) -> str:
        if str(code) in ("401", "403"):  # Servers quote parts of a key that they reject.
            return f"It refused access, with status {code}. {self._connection.key_remedy}"
        said = body.get("message", body) if isinstance(body, dict) else body
        return f"It answered with {kind}: {printable(self._struck(str(said)[:1000])):.300}"

    def _struck(self, text: str) -> str:
        """The text without any run of the key that is long enough to tell."""
        key, size = self._key, min(_TELLING, len(self._key))
        runs = {key[at : at + size] for at in range(len(key) - size + 1)}
        starts = [at for at in range(len(text)) if text[at : at + size] in runs]
        hidden = {at + step for at in starts for step in range(size)}
        return "".join("*" if at in hidden else char for at, char in enumerate(text))


def _error_in(completion: Any, choice: Any) -> Any:
    """The error that a reply with status 200 holds, in any of the places where servers put one."""
    places = [(completion, "error"), (choice, "error")]
    if choice is None:
        places += [(completion, "message"), (completion, "detail")]
    return next(filter(None, (getattr(owner, name, None) for owner, name in places)), None)


def _content(message: Any) -> tuple[str, str, bool]:
    """A message's text, its refusal, and whether it has reasoning besides."""
    content = message.content or ""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    kinds = {part.get("type") if isinstance(part, dict) else None for part in parts}
    if not kinds <= {"text", "refusal", "thinking", "reasoning"}:
        raise ChatError("Its reply has a part that is neither text nor reasoning.")
    text, refusal = (
        "".join(part[kind] for part in parts if part["type"] == kind)
        for kind in ("text", "refusal")
    )
    apart = any(getattr(message, name, None) for name in ("reasoning", "reasoning_content"))
    reasoned = apart or bool(kinds & {"thinking", "reasoning"})
    return text, getattr(message, "refusal", None) or refusal, reasoned
