"""Fairhorn's own CSV files of jobs and of nodes."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, pairwise

from fairhorn_contract.devices import Portion, is_gpu
from fairhorn_contract.text import quote
from fairhorn_contract.topology import MAX_LEVELS
from fairhorn_contract.units import parse_quantity

from ..model import GPU, Job, Node
from .table import Layout, Row, Table
from .values import is_date, models, moment, portion, seconds, whole

_PREFIX = "resource:"
_ATTRIBUTE = "attribute:"
LEVEL_COLUMNS = ("required_topology", "preferred_topology", "slice_topology")
_RESOURCES = ("vcore", "memory", GPU)
_RESOURCE_ALIASES = {"cpu": "vcore", "cpus": "vcore", "cores": "vcore", "gpu": GPU, "gpus": GPU}
_USUAL_LEVELS = ("region", "zone", "block", "rack", "host")
_SPREADSHEET_DAYS = range(36526, 54789)  # how they number the days of 2000 to 2049


def _is_other_resource(title: str) -> bool:
    return title.lower().startswith(_PREFIX)


def _is_attribute(title: str) -> bool:
    return title.lower().startswith(_ATTRIBUTE)


JOBS = Layout(
    required=("job", "submit", "runtime"),
    optional=(
        "queue",
        "namespace",
        "user",
        "groups",
        "count",
        "gang",
        "priority",
        "declared_runtime",
        "gpu_model",
        *LEVEL_COLUMNS,
        "slice_size",
        *_RESOURCES,
    ),
    aliases={"submit_time": "submit", "gang_size": "gang", **_RESOURCE_ALIASES},
    is_extra=_is_other_resource,
)
NODES = Layout(
    ("node",),
    ("count", "gpu_model", *_RESOURCES),
    _RESOURCE_ALIASES,
    lambda title: _is_other_resource(title) or _is_attribute(title),
)


def jobs(table: Table) -> Iterator[tuple[int, Job]]:
    resources = _Resources(table)
    dated, submits = set(), []
    for row in table.rows():
        submit = row.value("submit", moment, 0.0)
        submits.append(submit)
        dated.add(is_date(row.text("submit")))
        if len(dated) > 1:
            raise row.error("submit: dates and lengths of time are mixed; use one kind throughout")
        gang = row.value("gang", whole, 0)
        count = row.value("count", partial(whole, least=1), gang or 1)
        if gang > count:
            raise row.error(f"a gang of {gang} needs a count of at least {gang}, not {count}")
        slice_size = row.value("slice_size", whole, 0)
        if bool(slice_size) != bool(row.text("slice_topology")):
            raise row.error("slice_topology and slice_size go together")
        part = resources.portion_in(row)
        job = Job(
            name=row.text("job"),
            submit=submit,
            runtime=row.value("runtime", seconds, 0.0),
            declared_runtime=row.value("declared_runtime", seconds, 0.0),
            resources=resources.of(row, part),
            portion=part,
            gpu_models=models(row.text("gpu_model")),
            count=count,
            gang=gang,
            priority=row.value("priority", partial(whole, least=-(2**31)), 0),
            queue=row.text("queue"),
            namespace=row.text("namespace"),
            user=row.text("user"),
            groups=tuple(row.text("groups").replace(",", " ").split()),
            required_topology=row.text("required_topology").lower(),
            preferred_topology=row.text("preferred_topology").lower(),
            slice_topology=row.text("slice_topology").lower(),
            slice_size=slice_size,
        )
        yield row.line, job
    if any(each % 1 for each in submits) and all(int(each) in _SPREADSHEET_DAYS for each in submits):
        table.source.warn(
            table.header_line,
            "submit is read as seconds, but looks like a spreadsheet's count of days; "
            "if so, format it as 2025-03-31 14:00:00",
        )


def nodes(table: Table) -> Iterator[tuple[int, Node]]:
    resources = _Resources(table)
    columns = list(filter(_is_attribute, table.columns))
    levels = tuple(column[len(_ATTRIBUTE) :].strip().lower() for column in columns)
    if len({"", *levels}) <= len(levels) or len(levels) > MAX_LEVELS:
        cause = f"each attribute needs a name and one column, and there may be {MAX_LEVELS}"
        raise table.source.error(table.header_line, cause)
    paths = set()
    for row in table.rows():
        if all(path := tuple(map(row.text, columns))):
            paths.add(path)
        attributes = {
            level: row.text(each) for level, each in zip(levels, columns, strict=True) if row.text(each)
        }
        name, capacity, count = row.text("node"), resources.of(row), row.value("count", whole, 1)
        for number in range(1, count + 1):
            numbered = name if count == 1 else f"{name}-{number:0{len(str(count))}}"
            yield row.line, Node(numbered, capacity, attributes, levels, row.text("gpu_model"))
    for at, (wide, narrow) in enumerate(pairwise(levels)):
        pairs = {path[at : at + 2] for path in paths}
        nested = len(pairs) == len({first for first, _ in pairs}) > len({second for _, second in pairs})
        # Where each block has a rack 1, only the words can tell.
        if nested or (narrow, wide) in combinations(_USUAL_LEVELS, 2):
            cause = f"each {quote(wide)} lies in one {quote(narrow)}, but the columns are read widest first"
            table.source.warn(table.header_line, cause)


class _Resources:
    def __init__(self, table: Table) -> None:
        self._names = {
            column: column[len(_PREFIX) :].strip() if _is_other_resource(column) else column
            for column in table.columns
            if column in _RESOURCES or _is_other_resource(column)
        }
        if not self._names:
            raise table.source.error(
                table.header_line, f"the header row has no resource: vcore, memory, gpu or {_PREFIX}NAME"
            )
        if len({"", *self._names.values()}) <= len(self._names):
            raise table.source.error(table.header_line, "each resource needs a name, and one column")
        self._has_warned = False

    def portion_in(self, row: Row) -> Portion | None:
        """Of the first kind of GPU of which it asks for a part."""
        gpus = [(column, name) for column, name in self._names.items() if is_gpu(name)]
        return next(
            filter(None, (row.value(column, partial(portion, name), None) for column, name in gpus)), None
        )

    def of(self, row: Row, part: Portion | None = None) -> dict[str, int]:
        amounts = {}
        for column, name in self._names.items():
            is_part = part and part.resource == name
            if amount := 1 if is_part else row.value(column, partial(parse_quantity, name), 0):
                amounts[name] = amount
        if not amounts:
            raise row.error("it has no resources")
        if 0 < amounts.get("memory", 0) < 1 << 20 and not self._has_warned:
            self._has_warned = True
            row.table.source.warn(
                row.line, f"memory is {amounts['memory']} bytes; is a unit such as Gi missing?"
            )
        return amounts
