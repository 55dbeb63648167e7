"""The compiled search, which knows arrays and nothing else. docs/internals/architecture.md explains it."""
