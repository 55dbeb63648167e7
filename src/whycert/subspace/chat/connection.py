"""The openai client for an address. What the environment holds for OpenAI goes to OpenAI alone."""

import math
import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from numbers import Real
from typing import Any
from urllib.parse import urlsplit

from whycert.errors import InputError, ModelError, require_count

_KEY_VARIABLE = "OPENAI_API_KEY"
_NO_KEY = "no-key-was-given"  # The client insists on a key, and a local server needs none.


@dataclass(frozen=True)
class Connection:
    """A client, the headers that override its own, and what to do if the server denies access."""

    client: Any
    headers: dict[str, Any] | None = field(default=None, repr=False)
    key_remedy: str = "Check the API key."


def connect(base_url: Any, api_key: Any, timeout: Any, max_retries: Any) -> Connection:
    """A connection with the options checked. Nothing is sent yet."""
    if not _is_plain_address(base_url):  # It is not quoted, since it may hold a secret.
        raise InputError(
            "The endpoint's base_url must start with http:// or https://, and hold no user, "
            "password or query. Give a key as api_key, or pass a client of your own."
        )
    if not isinstance(timeout, Real) or not 0 < float(timeout) < math.inf:
        raise InputError(f"timeout must be a number of seconds above 0; got {timeout!r}.")
    max_retries = require_count("max_retries", max_retries, least=0)
    if api_key is None:
        api_key = os.environ.get(_KEY_VARIABLE, "") if is_openai(base_url) else ""
    if not isinstance(api_key, str) or not all("!" <= char <= "~" for char in api_key.strip()):
        raise InputError("The API key must be a str of visible ASCII characters. Copy it again.")
    if not find_spec("openai"):
        raise ModelError("An endpoint needs the openai client. Run: pip install 'whycert[openai]'")
    import openai

    key = api_key.strip() or _NO_KEY
    client = openai.OpenAI(
        base_url=base_url, api_key=key, timeout=float(timeout), max_retries=max_retries
    )
    if is_openai(base_url):
        return Connection(client)
    # The client also turns other variables into headers: the organization, the project and any
    # custom ones. Only these four are sent, so variables that it learns later stay here too.
    sent = {
        "Accept": "application/json",
        "Authorization": f"Bearer {key}",
        "Content-Type": "application/json",
        "User-Agent": client.user_agent,
    }
    headers = dict.fromkeys(client.default_headers.keys() - sent.keys(), openai.Omit()) | sent
    if key != _NO_KEY:
        return Connection(client, headers)
    remedy = (
        f"No key was sent: unasked, {_KEY_VARIABLE} goes only to OpenAI. "
        "Give this server's key with api_key= or --api-key-env."
    )
    return Connection(client, headers, remedy)


def is_openai(address: str) -> bool:
    """Whether an address is OpenAI's API or a region of it, such as eu.api.openai.com, over TLS."""
    parts = urlsplit(address)
    is_host = f".{parts.hostname}".endswith(".api.openai.com")
    return parts.scheme == "https" and is_host and parts.port in (None, 443)


def _is_plain_address(address: object) -> bool:
    if not isinstance(address, str) or not address.isprintable():
        return False
    try:
        parts = urlsplit(address)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    has_extras = "@" in parts.netloc or "\\" in parts.netloc or parts.query or parts.fragment
    return parts.scheme in ("http", "https") and has_host and not has_extras
