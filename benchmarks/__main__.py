import argparse
from importlib import import_module

_SUITES = [
    "service",
    "everything",
    "hard_cases",
    "long_steps",
    "devices",
    "binding",
    "binding_claims",
    "backfill",
    "topology",
    "history",
]

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Run on an otherwise idle Linux machine."
)
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(_SUITES)}; the default is all"
)
chosen = parser.parse_args().suites or _SUITES
if unknown := [name for name in chosen if name not in _SUITES]:
    parser.error(f"there is no suite {unknown[0]!r}")
for name in chosen:
    import_module(f"benchmarks.{name}").main()
