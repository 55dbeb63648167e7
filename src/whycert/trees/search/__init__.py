"""The compiled searches, which see only arrays. docs/internals/search.md explains them."""
