"""Which node labels lie above and below a level."""

from collections.abc import Sequence

# Widest first, as each provider publishes them. A label that is in none of these is a level by itself.
_PUBLISHED = (
    tuple(f"cloud.google.com/gce-topology-{level}" for level in ("block", "subblock", "host")),
    tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3)),
    tuple(f"network.topology.nvidia.com/{level}" for level in ("core", "spine", "leaf")),
    tuple(f"fabric.topograph.run/tier-{tier}" for tier in range(7, -1, -1)),
    tuple(f"accelerator.topograph.run/{level}" for level in ("domain", "sub-domain")),
)


def levels_for(required: str, preferred: str, known: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """From the first list that has the label. Of two unrelated ones, the preferred counts as the narrower."""

    def around(label: str) -> tuple[str, ...]:
        return next((tuple(levels) for levels in (*known, *_PUBLISHED) if label in levels), (label,))

    levels = around(required or preferred)
    if not preferred or preferred in levels:
        return levels
    return tuple(dict.fromkeys([*levels[: levels.index(required) + 1], *around(preferred)]))
