"""Claims about a whole model, reduced to questions about boxes. Nothing here searches."""
