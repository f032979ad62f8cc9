"""How other people's text appears in a message."""

LONGEST_SHOWN = 120


def quote(text: str) -> str:
    """Someone's text, made short and safe to print."""
    return repr(text if len(text) <= LONGEST_SHOWN else text[:LONGEST_SHOWN] + "...")
