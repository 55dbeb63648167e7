"""A chat model behind an OpenAI-compatible endpoint, asked through the official client."""

import math
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from multiprocessing.pool import ThreadPool
from numbers import Real
from typing import Any
from urllib.parse import urlsplit

from whycert.display import printable
from whycert.errors import InputError, ModelError, require_count
from whycert.subspace.chat.replies import MAX_TOKENS, ChatError, Refusal, messages, require_system

KEY_VARIABLE = "OPENAI_API_KEY"

_NO_KEY = "no-key-was-given"  # The client insists on a key, and a local server needs none.
_FILTERED = "(stopped by the server's content filter)"
_TELLING = 8  # this many characters of a key, in a row, are struck out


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
        By default the environment's OPENAI_API_KEY, if it has one.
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
            client = _connect(base_url, api_key, timeout, max_retries)
        elif base_url is not None or api_key is not None or not hasattr(client, "chat"):
            raise InputError("Pass either an openai.OpenAI as client, or base_url and api_key.")
        self._client = client

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        """The start of the model's reply to each prompt. The first failure stops the rest."""
        prompts = [prompts] if isinstance(prompts, str) else prompts
        # This pool's threads are daemons, so neither Ctrl-C nor an error waits for a slow request.
        with ThreadPool(self._concurrency) as pool:
            done = dict(pool.imap_unordered(self._numbered, enumerate(prompts)))
        return [done[at] for at in range(len(prompts))]

    def close(self) -> None:
        """Close the client's connections."""
        self._client.close()

    def __repr__(self) -> str:
        return f"<ChatEndpoint: {self.model!r}>"

    @property
    def _key(self) -> str:
        return str(self._client.api_key or "")

    def _numbered(self, job: tuple[int, str]) -> tuple[int, str]:
        try:
            return job[0], self._read(
                self._client.chat.completions.create(
                    model=self.model,
                    messages=messages(self.system, job[1]),
                    extra_body=self._fields,
                )
            )
        except Exception as error:
            if getattr(error, "code", None) == "content_filter":  # as Azure refuses a prompt
                return job[0], Refusal(_FILTERED)
            cause = self._cause(error)
        # Raised out here, so that the client's error and its request are not even the context.
        raise ChatError(f"The endpoint gave no reply, so nothing was decided. {cause}")

    def _read(self, completion: Any) -> str:
        choice = completion.choices[0]
        if choice.finish_reason == "content_filter":
            return Refusal(_FILTERED)
        if choice.finish_reason in ("error", "abort"):
            raise ChatError("The server broke off its reply. See its log.")
        if refusal := getattr(choice.message, "refusal", None):
            return Refusal(self._struck(refusal))
        text: str = choice.message.content or ""
        # A key such as "none" or "I" is a stand-in, and striking it could hide a refusal.
        is_stand_in = self._key.isalpha() and len(self._key) < _TELLING
        return text if is_stand_in else self._struck(text)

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
        if error.status_code in (401, 403):  # Servers quote parts of a key that they reject.
            return f"It refused access, with status {error.status_code}. Check the API key."
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        quoted = printable(self._struck(str(said)[:1000]))
        return f"It answered with status {error.status_code}: {quoted:.300}"

    def _struck(self, text: str) -> str:
        """The text without any run of the key that is long enough to tell."""
        key, size = self._key, min(_TELLING, len(self._key))
        runs = {key[at : at + size] for at in range(len(key) - size + 1)}
        starts = [at for at in range(len(text)) if text[at : at + size] in runs]
        hidden = {at + step for at in starts for step in range(size)}
        return "".join("*" if at in hidden else char for at, char in enumerate(text))


def _connect(base_url: Any, api_key: Any, timeout: Any, max_retries: Any) -> Any:
    if not _is_plain_address(base_url):  # It is not quoted, since it may hold a secret.
        raise InputError(
            "The endpoint's base_url must start with http:// or https://, and hold no user, "
            "password or query. Give a key as api_key, or pass a client of your own."
        )
    if not isinstance(timeout, Real) or not 0 < float(timeout) < math.inf:
        raise InputError(f"timeout must be a number of seconds above 0; got {timeout!r}.")
    max_retries = require_count("max_retries", max_retries, least=0)
    key = os.environ.get(KEY_VARIABLE, "") if api_key is None else api_key
    if not isinstance(key, str) or not all("!" <= char <= "~" for char in key.strip()):
        raise InputError("The API key must be a str of visible ASCII characters. Copy it again.")
    if not find_spec("openai"):
        raise ModelError("An endpoint needs the openai client. Run: pip install 'whycert[openai]'")
    import openai

    return openai.OpenAI(
        base_url=base_url,
        api_key=key.strip() or _NO_KEY,
        timeout=float(timeout),
        max_retries=max_retries,
    )


def _is_plain_address(address: object) -> bool:
    if not isinstance(address, str) or not address.isprintable():
        return False
    try:
        parts = urlsplit(address)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    has_extras = "@" in parts.netloc or parts.query or parts.fragment
    return parts.scheme in ("http", "https") and has_host and not has_extras
