"""The compiled search, which knows arrays and nothing else. docs/architecture.md explains it."""
