"""The nodes' devices: their models, those that are used in part, and the cluster's totals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fairhorn_cli.views.layout import table
from fairhorn_proto import admin_pb2 as admin


def models_of(node: admin.Node) -> str:
    return ", ".join(each.model for each in node.devices if each.model)


def parts_of(node: admin.Node) -> str:
    """Such as "0=0.75, 3=0.25"."""
    parts = {name: used for each in node.devices for name, used in each.parts.items()}
    return ", ".join(f"{name}={used:g}" for name, used in sorted(parts.items()))


def device_table(nodes: Sequence[admin.Node]) -> list[str]:
    """A row for each resource and model, after an empty line; nothing if no node has devices."""
    several = len({node.partition for node in nodes}) > 1
    by_model: defaultdict[tuple[str, str, str], list[admin.Devices]] = defaultdict(list)
    for node in nodes:
        for each in node.devices:
            by_model[node.partition if several else "", each.resource, each.model].append(each)
    rows = [
        [
            *names,
            str(len(some)),
            str(sum(each.count for each in some)),
            _total(each.free for each in some),
            str(sum(each.unused for each in some)),
            _total(each.stranded for each in some),
        ]
        for names, some in sorted(by_model.items())
    ]
    header = ["PARTITION", "DEVICES", "MODEL", "NODES", "TOTAL", "FREE", "FREE AND WHOLE", "STRANDED"]
    return ["", *table(header, rows, optional=["PARTITION", "MODEL"])] if rows else []


def _total(amounts: Iterable[float]) -> str:
    return f"{sum(amounts):.3f}".rstrip("0").rstrip(".")
