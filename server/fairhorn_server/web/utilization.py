"""How full nodes are, as the REST API and the metrics both count it."""

BUCKETS = 10


def bucket_of(amount: int, size: int) -> int:
    """The first is [0, 10%], and the last all above 90%."""
    return max(0, min(BUCKETS, -(-amount * BUCKETS // size)) - 1)
