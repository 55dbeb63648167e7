"""From whatever a user passes as a chat model to a function from prompts to replies."""

import os
from typing import Any

from whycert.errors import ModelError
from whycert.subspace.chat.local import LocalChat
from whycert.subspace.chat.replies import Chat
from whycert.subspace.models.adapters import is_hugging_face


def as_chat(model: Any) -> Chat:
    """A user's function or endpoint as it is, and a transformers model wrapped."""
    if isinstance(model, str | os.PathLike) or is_hugging_face(model):
        return LocalChat(model)
    if isinstance(model, type) or not callable(model):
        raise ModelError(
            f"A {type(model).__name__} is not a chat model. Pass a model's name or folder, a "
            "LocalChat, a ChatEndpoint, or a function from a list of prompts to their replies."
        )
    chat: Chat = model
    return chat
