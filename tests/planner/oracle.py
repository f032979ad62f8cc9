"""Where work may run, by trying everything. It shares no code with the core."""

import json
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from tests.core.cluster import constraints, having

LEVELS = ["zone", "rack"]


class Part(NamedTuple):
    name: str = ""
    required: str = ""
    preferred: str = ""


class Rules(NamedTuple):
    """The constraints that these tests use. None depends on the order in which a gang's members start."""

    label: str = ""
    port: bool = False
    zone: str = ""
    avoids: str = ""  # a label that must not be in its domain
    over: str = "host"  # that domain
    one_rack: bool = False  # with all else that has its label
    parts: tuple[Part, ...] = ()  # of its application, widest first

    def tags(self):
        fields = {
            "labels": self.label and {"job": self.label},
            "exclusive": self.port and [{"key": "port/TCP/7077"}],
            "nodes": self.zone and [having("zone", self.zone)],
            "antiAffinity": self.avoids and [{"select": having("job", self.avoids), "over": self.over}],
            "affinity": self.one_rack and [{"select": having("job", self.label), "over": ["rack"]}],
        }
        used = {name: value for name, value in fields.items() if value}
        parts = [{"levels": LEVELS, **part._asdict()} for part in self.parts]
        return (constraints(**used) if used else {}) | (
            {"fairhorn/parts": json.dumps(parts)} if parts else {}
        )


@dataclass
class Node:
    capacity: dict
    attributes: dict
    schedulable: bool = True


class Limit(NamedTuple):
    queue: str
    most: dict
    user: str = ""

    def binds(self, work):
        return f"{work.queue}.".startswith(f"{self.queue}.") and self.user in ("", work.user)


def total(works, name):
    return sum(work.resources.get(name, 0) for work in works)


def objection(world, work, node_id, placed):
    """Why `work` may not start on a node beside `placed`, a list of (work, node ID). Empty if it may."""
    node, rules = world.nodes[node_id], work.rules

    def sharing(attribute):
        return [w for w, at in placed if world.nodes[at].attributes[attribute] == node.attributes[attribute]]

    if work.tied_to not in ("", node_id) or not (node.schedulable or work.tied_to):
        return "the node is closed to it"
    if rules.zone not in ("", node.attributes["zone"]):
        return "the node is in another zone"
    here = [w for w, at in placed if at == node_id]
    for name, amount in work.resources.items():
        if total(here, name) + amount > node.capacity.get(name, 0):
            return f"the node has too little {name}"
        for limit in world.limits:
            under = (w for w, _ in placed if limit.binds(w))
            if limit.binds(work) and total(under, name) + amount > limit.most.get(name, inf):
                return f"{limit} has too little {name}"
    if rules.port and any(w.rules.port for w in here):
        return "its port is taken"
    if rules.avoids and any(w.rules.label == rules.avoids for w in sharing(rules.over)):
        return "it avoids work there"
    if rules.label and any(w.rules.avoids == rules.label and w in sharing(w.rules.over) for w, _ in placed):
        return "work there avoids it"
    if rules.one_rack:
        peers = [w for w, _ in placed if w.rules.label == rules.label]
        if any(not w.leaving for w in peers) and not any(w in peers for w in sharing("rack")):
            return "its peers are in another rack"
    for depth, part in enumerate(rules.parts, 1):
        fellows = {
            at
            for w, at in placed
            if w.app == work.app and w.rules.parts[:depth] == rules.parts[:depth] and not w.leaving
        }
        for level in LEVELS[: LEVELS.index(part.required) + 1] if part.required else ():
            if any(world.nodes[at].attributes[level] != node.attributes[level] for at in fellows):
                return f"its part is in another {level}"
        if part.required and not node.attributes[part.required]:
            return f"the node is in no {part.required}"
    return ""


def packing(world, members, placed, needed=None):
    """Some {key: node ID} that starts `needed` of the members (by default all) beside `placed`, or None."""
    needed = len(members) if needed is None else needed
    if needed <= 0:
        return {}
    if len(members) < needed:
        return None
    first, *rest = members
    for node_id in world.nodes:
        if not objection(world, first, node_id, placed):
            others = packing(world, rest, [*placed, (first, node_id)], needed - 1)
            if others is not None:
                return {first.key: node_id, **others}
    return packing(world, rest, placed, needed)
