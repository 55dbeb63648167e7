"""How a question is put to the searches, and its answer to the real model."""
