"""The chat guard, and the chat models that it asks."""
