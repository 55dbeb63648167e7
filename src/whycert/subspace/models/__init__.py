"""Base models, as one kind of function: a batch of inputs in, their labels out."""
