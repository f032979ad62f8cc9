"""Slices as inventories and claims as asks, with no server."""

from math import inf

import msgspec
import pytest

from fairhorn_contract.devices import parse_inventory
from fairhorn_contract.tags import INVENTORY
from fairhorn_shims.kube.devices import objects, parts
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.claims import Claims
from fairhorn_shims.kube.devices.inventory import Inventories
from fairhorn_shims.kube.devices.kinds import NotSurveyed
from fairhorn_shims.kube.devices.requests import Demands
from fairhorn_shims.kube.translate.hold import Held
from tests.kube_devices.builders import (
    ATTRIBUTES,
    DRIVER,
    claim,
    device,
    device_class,
    gpus,
    option,
    request,
    resource_slice,
    shareable,
)

ROOT = "resource.kubernetes.io/pcieRoot"


class World:
    def __init__(self, *slices, classes=None):
        found = [msgspec.convert(each, objects.DeviceClass) for each in classes or [device_class()]]
        self.catalog = Catalog({each.metadata.name: each for each in found})
        self.inventories = Inventories(self.catalog, Claims())
        self.publish(*slices)

    def publish(self, *slices):
        for each in slices:
            self.catalog.slice_changed(None, msgspec.convert(each, objects.ResourceSlice))
        while self.catalog.stale_pools:
            self.catalog.rebuild(next(iter(self.catalog.stale_pools)))

    def text(self, node, **labels):
        return self.inventories.of_node(node, labels).get(INVENTORY, '{"version": 1}')

    async def demand(self, *requests, **devices):
        spec = msgspec.convert(claim("c", *requests, **devices), objects.ResourceClaim).spec.devices
        while True:
            try:
                return Demands(self.catalog).of(spec)
            except NotSurveyed:
                kinds = self.catalog.kinds
                await kinds.survey({expression for expression, _ in kinds.wanted_surveys}, inf)

    async def matching(self, node, *selectors, labels=None, **fields):
        """The names of the node's devices that the scheduler would take to match."""
        ((choice,),) = (await self.demand(request("gpu", *selectors, **fields))).claim.requests
        groups = parse_inventory(self.text(node, **(labels or {}))).groups
        return sorted(
            name.partition("/")[2] for each in groups if choice.accepts(each) for name in each.names
        )


@pytest.mark.parametrize("each", [1, 8])
async def test_like_nodes_read_alike_and_a_new_selector_changes_only_those_that_it_singles_out(each):
    products = {f"n{n}": "NVIDIA H100" if n % 2 else "NVIDIA L4" for n in range(200)}
    world = World(*(resource_slice(name, *gpus(name, each, product)) for name, product in products.items()))

    def texts():
        return {name: world.text(name) for name in products}

    before = texts()
    assert len(set(before.values())) == 2
    assert len(await world.matching("n1", f"{ATTRIBUTES}.productName.endsWith('H100')")) == each
    assert await world.matching("n2", f"cel.bind(g, {ATTRIBUTES}, g.productName.endsWith('H100'))") == []
    assert texts() == before
    assert await world.matching("n7", f"{ATTRIBUTES}.uuid == 'GPU-n7-0'") == ["gpu-0"]
    assert "gpu-0" not in await world.matching("n7", f"{ATTRIBUTES}.uuid != 'GPU-n7-0'")
    assert await world.matching("n9", f"{ATTRIBUTES}.uuid == 'GPU-n7-0'") == []
    assert [name for name, text in texts().items() if text != before[name]] == ["n7"]


async def test_a_device_that_comes_later_is_judged_by_the_selectors_in_use():
    world = World(resource_slice("a", *gpus("a", 4)))
    pinned = f"{ATTRIBUTES}.uuid in ['GPU-a-1', 'GPU-b-2']"
    assert await world.matching("a", pinned) == ["gpu-1"]
    world.publish(resource_slice("b", *gpus("b", 4)))
    assert await world.matching("b", pinned) == ["gpu-2"]


async def test_selectors_take_turns_and_slices_change_between_them():
    def pool(name):
        return resource_slice(name, *(device(f"gpu-{n}", uuid=f"GPU-{name}-{n}") for n in range(4)))

    world = World(*map(pool, "abc"))
    kinds = world.catalog.kinds
    first, second, dropped = (f"{ATTRIBUTES}.uuid == 'GPU-{n}-1'" for n in ("late", "a", "b"))
    for expression in (first, second, dropped):
        with pytest.raises(NotSurveyed):
            kinds.verdict([expression], *kinds.by_name.values())
    for _ in range(4):
        await kinds.survey({first, second}, 0)
    assert [len(verdicts) for verdicts in kinds.wanted_surveys.values()] == [2, 2]

    world.catalog.slice_changed(msgspec.convert(pool("a"), objects.ResourceSlice), None)
    world.publish(pool("late"))
    assert [each.id.pool for each in await kinds.survey({first, second}, inf)] == ["late"]
    assert await world.matching("late", first) == ["gpu-1"]
    with pytest.raises(Held, match="no device can be given"):
        await world.demand(request("gpu", second))


async def test_a_selector_that_fails_in_other_words_on_each_device_splits_no_kind():
    world = World(*(resource_slice(f"n{n}", *gpus(n, 4)) for n in range(5)))
    before = set(world.catalog.kinds.by_name)
    with pytest.raises(Held, match=r"'GPU-0-\d' is not a quantity"):
        await world.demand(request("gpu", f"quantity({ATTRIBUTES}.uuid).isInteger()"))
    world.publish(resource_slice("late", *gpus("late", 4)))
    assert world.catalog.kinds.by_name.keys() == before


async def test_selectors_that_nobody_uses_any_more_stop_splitting_kinds():
    world = World(
        resource_slice("a", *gpus("a", 4)), *(resource_slice(f"n{n}", *gpus(n, 4)) for n in range(70))
    )
    for n in range(70):
        assert await world.matching(f"n{n}", f"{ATTRIBUTES}.uuid == 'GPU-{n}-1'") == ["gpu-1"]
    assert len(world.catalog.kinds.by_name) < 40


def test_the_values_of_a_tied_attribute_are_numbered_on_each_node():
    world = World(*(resource_slice(name, *gpus(name, 4)) for name in "ab"))
    world.inventories.tied |= {ROOT, f"{DRIVER}/uuid", f"{DRIVER}/absent"}
    assert world.text("a") == world.text("b")
    assert [dict(each.attributes) for each in parse_inventory(world.text("a")).groups] == [
        {ROOT: str(n // 2), f"{DRIVER}/uuid": str(n)} for n in range(4)
    ]


async def test_only_the_newest_generation_of_a_whole_and_valid_pool_counts():
    world = World(
        resource_slice("good", device("d")),
        resource_slice("moved", device("old"), nodeName="a"),
        resource_slice("moved", device("new"), name="newer", generation=2, nodeName="b"),
        resource_slice("half", device("one"), slices=2, nodeName="a"),
        *(resource_slice("twice", device("same"), name=name, slices=2, nodeName="a") for name in "xy"),
    )
    assert await world.matching("a") == []
    assert await world.matching("b") == ["moved/new"]
    world.publish(resource_slice("half", device("two"), name="rest", slices=2, nodeName="b"))
    assert await world.matching("a") == ["half/one"]


async def test_a_slice_reaches_the_nodes_that_it_selects():
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}]}
    world = World(
        resource_slice("rack", device("d"), nodeSelector=rack),
        resource_slice("all", device("d"), allNodes=True),
    )
    assert await world.matching("a", labels={"rack": "1"}) == ["all/d", "rack/d"]
    assert await world.matching("b") == ["all/d"]


async def test_a_node_with_more_devices_than_the_scheduler_takes_lists_those_that_fit():
    many = (
        resource_slice(f"{'p' * 200}{n}", *(device(f"d{m}") for m in range(128)), allNodes=True)
        for n in range(20)
    )
    world = World(resource_slice("a", device("own")), *many)
    names = await world.matching("a")
    assert "own" in names and 500 < len(names) < 20 * 128


def test_a_device_is_offered_as_the_resource_of_each_class_that_selects_it():
    classes = [
        device_class(),
        device_class("plain"),
        device_class("noted", annotations={"fairhorn/resource": "example.com/noted"}),
        device_class("slip", annotations={"fairhorn/resource": "memory"}),
        device_class("extended", extendedResourceName="example.com/extended"),
        device_class("none", "false"),
    ]
    (group,) = parse_inventory(World(resource_slice("a", device("d")), classes=classes).text("a")).groups
    assert group.resources == (
        "deviceclass.resource.kubernetes.io/plain",
        "deviceclass.resource.kubernetes.io/slip",
        "example.com/extended",
        "example.com/noted",
        "nvidia.com/gpu",
    )


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("consumesCounters", [{"counterSet": "gpu-0", "counters": {"memory": {"value": "5Gi"}}}]),
        ("bindsToNode", True),
        ("bindingConditions", ["attached"]),
        ("bindingFailureConditions", ["failed"]),
        ("nodeAllocatableResourceMappings", {"cpu": {"allocationMultiplier": "2"}}),
        ("nodeAllocatableResources", {"cpu": {}}),
        ("perDeviceNodeSelection", True),
        ("skipNodeOperations", ["NodePrepareResources"]),
    ],
)
async def test_a_device_with_a_field_that_is_not_implemented_is_left_out_by_name(field, value):
    if field in ("perDeviceNodeSelection", "skipNodeOperations"):
        world = World(resource_slice("a", device("d"), nodeName="a", **{field: value}))
    else:
        world = World(resource_slice("a", device("d", fields={field: value})))
    assert parse_inventory(world.text("a")).groups == ()
    with pytest.raises(Held, match=f"left out for {field}"):
        await world.demand()


@pytest.mark.parametrize(
    ("requests", "devices", "saying"),
    [
        ([{"name": "gpu", "someOf": []}], {}, "neither `exactly` nor `firstAvailable`"),
        ([request(allocationMode="Most")], {}, r"allocationMode of request 'gpu' \(Most\)"),
        ([request(selectors=[{"regex": "a"}])], {}, "a selector of request 'gpu'"),
        ([request(tolerations=[{"operator": "Gt"}])], {}, "tolerations of request 'gpu'"),
        ([], {"constraints": [{"closeBy": "x"}]}, "an entry of `constraints`"),
        ([], {"config": [{"typed": {}}]}, "an entry of `config`"),
        ([request(count=33)], {}, "count of 33"),
        ([request("a", count=20), request("b", count=20)], {}, "40 devices"),
        (
            [{"name": "gpu", "firstAvailable": [option("a"), option("b", kind="late")]}],
            {},
            "'late' is not found",
        ),
        ([request("gpu", f"{ATTRIBUTES}.index == 0")], {}, "index == 0` fails on some devices.*index"),
    ],
)
async def test_a_claim_that_cannot_be_met_as_written_says_why(requests, devices, saying):
    with pytest.raises(Held, match=saying):
        await World(resource_slice("a", device("d"))).demand(*requests, **devices)


STEPS = {"default": "10Gi", "validRange": {"min": "1Gi", "max": "40Gi", "step": "1Mi"}}
VALUES = {"default": "10Gi", "validValues": ["10Gi", "20Gi"]}


@pytest.mark.parametrize(
    ("policy", "asked", "taken"),
    [
        (None, "30G", "30G"),
        (None, None, "80Gi"),
        (None, "81Gi", None),
        (STEPS, None, "10Gi"),
        (STEPS, "30G", "28611Mi"),
        (STEPS, "1", "1Gi"),
        (STEPS, "41Gi", None),
        (VALUES, "11Gi", "20Gi"),
        (VALUES, "21Gi", None),
    ],
)
async def test_a_share_is_rounded_up_as_the_device_says(policy, asked, taken):
    memory = {"value": "80Gi", "requestPolicy": policy}
    world = World(resource_slice("a", shareable("d", memory=memory, encoders="3")))
    wanted = request(capacity={"requests": {"encoders": "1"} | ({"memory": asked} if asked else {})})
    if taken is None:
        with pytest.raises(Held, match="no device can be given"):
            await world.demand(wanted)
    else:
        ((choice,),) = (await world.demand(wanted)).claim.requests
        (part,) = choice.parts.values()
        written = {name: parts.written(amount) for name, amount in part.items()}
        assert written == {f"{DRIVER}/memory": taken, f"{DRIVER}/encoders": "1"}


async def test_capacity_is_only_a_minimum_for_a_device_that_is_given_whole():
    devices = device("small", {"memory": "16Gi"}), device("large", {"memory": "80Gi"}), device("unsized")
    world, capacity = World(resource_slice("a", *devices)), {"requests": {"memory": "20Gi"}}
    assert await world.matching("a", capacity=capacity) == ["large"]
    assert not (await world.demand(request(capacity=capacity))).claim.requests[0][0].parts
