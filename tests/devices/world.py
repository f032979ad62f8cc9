"""The planner's world, with devices: it keeps its own books of them, and shares no code with the core."""

import json
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, product
from math import ceil

from tests.planner.world import World

GPU = "gpu"
MODEL = "gpu.product"


def fraction_of(work):
    text = work.spec.tags.get("fairhorn/fraction")
    return Fraction(text.partition("=")[2]) if text else None


def claims_of(work):
    return json.loads(work.spec.tags.get("fairhorn/claims", '{"claims": []}'))["claims"]


def devices_on(node):
    groups = json.loads(node.attributes.get("fairhorn/inventory", '{"groups": []}'))["groups"]
    return {name: group for group in groups for name in group["names"]}


class Seat:
    """Where work is, and with which devices."""

    def __init__(self, work, node_id, device=None, grants=()):
        self.work, self.node_id, self.device, self.grants = work, node_id, device, list(grants)

    def __repr__(self):
        return f"{self.work} on {self.node_id} {self.device or ''} {[each['device'] for each in self.grants]}"

    def charge(self, world):
        node = world.nodes[self.node_id]
        charge = Counter(self.work.resources)
        if fraction := fraction_of(self.work):
            charge[GPU] = fraction
        for grant in self.grants:
            capacity = devices_on(node)[grant["device"]].get("capacity")
            shares = [Fraction(n, capacity[name]) for name, n in grant.get("part", {}).items()] or [1]
            charge[grant["resource"]] += 0 if grant.get("admin") else Fraction(ceil(1000 * max(shares)), 1000)
        if MODEL in node.attributes:
            charge[f"{GPU}@{node.attributes[MODEL]}"] = charge[GPU]
        return +charge


def ways(world, work, node_id):
    """Every seat that meets the work's own terms, whoever else is there."""
    node = world.nodes[node_id]
    counted = map(str, range(node.capacity.get(GPU, 0))) if fraction_of(work) else [None]
    by_claim = [list(_ways_for(claim, at, devices_on(node))) for at, claim in enumerate(claims_of(work))]
    for device, grants in product(counted, product(*by_claim)):
        yield Seat(work, node_id, device, [grant for some in grants for grant in some])


def _ways_for(claim, at, devices):
    for picks in product(
        *[list(_picks(request, at, n, devices)) for n, request in enumerate(claim["requests"])]
    ):
        grants = [(grant, choice) for some, choice in picks for grant in some]
        if any(
            a["device"] == b["device"] and not ("part" in a and "part" in b)
            for (a, _), (b, _) in combinations(grants, 2)
        ):
            continue
        for number, tie in enumerate(claim.get("ties", ())):
            tied = [grant for grant, choice in grants if number in choice.get("ties", ())]
            values = [devices[grant["device"]]["attributes"].get(tie["attribute"]) for grant in tied]
            if None in values or len(set(values)) != (
                len(values) if tie.get("distinct") else min(1, len(values))
            ):
                break
        else:
            yield [grant for grant, _ in grants]


def _picks(request, claim, number, devices):
    for at, choice in enumerate(request):
        matching = [
            name
            for name, group in devices.items()
            if choice["resource"] in group["resources"]
            and group["kind"] in choice.get("kinds", [group["kind"]])
        ]
        count = max(1, len(matching)) if choice["count"] == "all" else choice["count"]
        for names in combinations(matching, count):
            grants = []
            for name in names:
                part = (
                    choice.get("parts", {}).get(devices[name]["kind"])
                    if "capacity" in devices[name]
                    else None
                )
                fields = {
                    "part": part,
                    "admin": choice.get("admin"),
                    "claim": claim,
                    "request": number,
                    "choice": at,
                }
                grants.append(
                    {"device": name, "resource": choice["resource"], **{k: v for k, v in fields.items() if v}}
                )
            yield grants, choice


def fault(world, seat, others):
    """Why a seat cannot be taken beside the others. Empty if it can."""
    node, work = world.nodes[seat.node_id], seat.work
    here = [each for each in (*others, seat) if each.node_id == seat.node_id]
    parts = Counter()
    for each in here:
        parts[each.device] += fraction_of(each.work) or 0
    for name in work.resources:
        wholes = [each for each in here if not (name == GPU and fraction_of(each.work))]
        used = sum(each.work.resources.get(name, 0) for each in wholes) + len(+parts) * (name == GPU)
        if used > node.capacity.get(name, 0):
            return f"the node has too little {name}"
    if parts[seat.device] > 1:
        return f"device {seat.device} is overfilled"
    for name in {grant["device"] for grant in seat.grants if not grant.get("admin")}:
        users = [g for each in here for g in each.grants if g["device"] == name and not g.get("admin")]
        if len(users) > 1 and not all("part" in grant for grant in users):
            return f"{name} is given twice"
        for capacity, size in devices_on(node)[name].get("capacity", {}).items():
            if sum(grant.get("part", {}).get(capacity, 0) for grant in users) > size:
                return f"{name} has too little {capacity}"
    for limit in [limit for limit in world.limits if limit.binds(work)]:
        used = sum((each.charge(world) for each in (*others, seat) if limit.binds(each.work)), Counter())
        if over := [name for name in seat.charge(world) if used[name] > limit.most.get(name, used[name])]:
            return f"{limit} has too little {over}"
    return ""


def seating(world, members, others):
    """Some seats for all the members beside the others, found by trying everything; or None."""
    if not members:
        return []
    for node_id in [node_id for node_id, node in world.nodes.items() if node.schedulable]:
        for seat in ways(world, members[0], node_id):
            if (
                not fault(world, seat, others)
                and (rest := seating(world, members[1:], [*others, seat])) is not None
            ):
                return [seat, *rest]
    return None


class DeviceWorld(World):
    def __init__(self, *queues, **options):
        super().__init__(*queues, **options)
        self._seats = {}

    def seats(self):
        return [self._seats[work] for work, _ in self.placed()]

    def equip(self, node_id, attributes, **capacity):
        self.node(node_id, **capacity)
        self.nodes[node_id].attributes |= attributes
        self.note(f"  with {attributes}")
        self.do("update_node", node_id, None, self.nodes[node_id].attributes)

    def ask_again(self, work):
        tags = {k: v for k, v in work.spec.tags.items() if k not in ("fairhorn/devices", "fairhorn/grants")}
        return super().ask_again(replace(work, spec=replace(work.spec, tags=tags)))

    def objection(self, work, placed):
        seat = self._seat_of(work, placed)
        offered = [(each.device, _in_order(each.grants)) for each in ways(self, work, placed.node_id)]
        if (seat.device, _in_order(seat.grants)) not in offered:
            return f"{seat} is not what it asked for"
        return fault(self, seat, self.seats())

    def _placed(self, placed):
        work = self.work[placed.key]
        seat = self._seat_of(work, placed)
        if work.node:
            assert vars(seat) == vars(self._seats[work]), f"{self._seats[work]} came back as {seat}"
        super()._placed(placed)
        self._seats[work] = seat
        self.note(f"   {seat}")
        if placed.devices:  # which a restart sends back
            work.spec = replace(work.spec, tags={**work.spec.tags, **placed.devices.tags})
            assert +Counter(placed.devices.charge) == {
                n: a for n, a in seat.charge(self).items() if "@" not in n
            }

    @staticmethod
    def _seat_of(work, placed):
        tags = placed.devices.tags if placed.devices else {}
        device = json.loads(tags["fairhorn/devices"])[GPU][0] if fraction_of(work) else None
        return Seat(work, placed.node_id, device, json.loads(tags.get("fairhorn/grants", "[]")))


def _in_order(grants):
    return sorted(json.dumps(grant, sort_keys=True) for grant in grants)
