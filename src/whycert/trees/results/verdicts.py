"""The verdict of `verify`."""

from whycert.verdicts import Verdict

__all__ = ["Verdict"]
