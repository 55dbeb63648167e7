"""The two ways in which a check ends early."""


class RefutedError(Exception):
    """Ends a check: the result is false, for the reason given."""


class UnsettledError(Exception):
    """Ends a check without an answer, for the reason given."""


def require(condition: object, fault: str) -> None:
    """Refute the result unless a condition holds."""
    if not condition:
        raise RefutedError(fault)
