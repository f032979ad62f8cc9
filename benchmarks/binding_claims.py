"""As `binding`, but each node publishes eight GPUs and each pod has a resource claim for one."""

from . import binding


def main() -> None:
    binding.main(with_claims=True)
