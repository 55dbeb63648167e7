"""Compiled code that both searches share."""
