"""One module a library. Each has a `read` that turns a model into a Reading."""
