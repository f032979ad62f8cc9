"""Random slices and claims. Each case is a pod with two nodes of its own."""

import random

from tests.cluster.builders import node
from tests.kube_devices import builders as dra
from tests.kube_devices.builders import ATTRIBUTES, CAPACITY, DRIVER

# None of them fails on any device, since kube-scheduler's answer then depends on the order of devices.
SELECTORS = [
    f"{ATTRIBUTES}.productName.lowerAscii().matches('h[0-9]+')",
    f"{ATTRIBUTES}.productName != 'H200'",
    f"{CAPACITY}.memory.compareTo(quantity('40Gi')) >= 0",
    f"{ATTRIBUTES}.cuda.isGreaterThan(semver('8.9.0'))",
    f"{ATTRIBUTES}.index % 2 == 0",
    f"!{ATTRIBUTES}.uuid.endsWith('-1')",
    f"cel.bind(g, {ATTRIBUTES}, has(g.root) && g.root < 2)",
]
TOLERATION = {"key": "xid", "operator": "Exists"}
CLASSES = [
    dra.device_class("any"),
    *(dra.device_class(t, f"{ATTRIBUTES}.type == '{t}'") for t in ("gpu", "nic")),
]


class Case:
    def __init__(self, name, seed):
        self._random = chance = random.Random(f"{seed} {name}")
        hosts = [f"{name}-{side}" for side in "ab"]
        self.surroundings = [node(host, labels={"case": name}) for host in hosts]
        for host in hosts:
            self.surroundings += self._pool(host)
        if chance.random() < 0.3:
            term = {"matchExpressions": [{"key": "case", "operator": "In", "values": [name]}]}
            remote = [self._device(name, index) for index in range(2)]
            self.surroundings.append(
                dra.resource_slice(name, *remote, nodeSelector={"nodeSelectorTerms": [term]})
            )
        # Another scheduler's claim, with its node and its device.
        self.taken = [
            (f"{host}-taken", host, f"d{chance.randrange(3)}") for host in hosts if chance.random() < 0.4
        ]
        count = chance.choice([1, 1, 2])
        claims = [self._claim(f"{name}-{n}", may_be_admin=count == 1) for n in range(count)]
        self.surroundings += [
            *claims,
            *(dra.claim(claim, dra.request(kind="any")) for claim, _, _ in self.taken),
        ]
        self.pod = dra.using(
            name, *(each["metadata"]["name"] for each in claims), nodeSelector={"case": name}
        )

    def _device(self, pool, index):
        chance = self._random
        product, memory, cuda = chance.choice(
            [("H100", "80Gi", "9.0.0"), ("H200", "141G", "10.0.0"), ("L4", "24Gi", "8.9.0")]
        )
        attributes = {
            "type": chance.choice(["gpu", "gpu", "nic"]),
            "productName": product,
            "cuda": {"version": cuda},
        }
        if chance.random() < 0.85:
            attributes["root"] = chance.randrange(3)
        taint = {"key": "xid", "effect": chance.choice(["NoSchedule", "NoExecute"])}
        fields = {"taints": [taint]} if chance.random() < 0.1 else {}
        return dra.device(
            f"d{index}", {"memory": memory}, fields, index=index, uuid=f"{pool}-{index}", **attributes
        )

    def _pool(self, host):
        devices = [self._device(host, index) for index in range(self._random.randint(3, 6))]
        if self._random.random() < 0.8:
            return [dra.resource_slice(host, *devices)]
        halves = (
            dra.resource_slice(host, *devices[n::2], name=f"{host}-{n}", generation=2, slices=2)
            for n in (0, 1)
        )
        return [dra.resource_slice(host, self._device(host, 9)), *halves]

    def _option(self, *, may_be_all=True):
        chance = self._random
        amount = (
            {"allocationMode": "All"}
            if may_be_all and chance.random() < 0.2
            else {"count": chance.choice([1, 1, 1, 2, 3])}
        )
        selectors = dra.cel(*chance.sample(SELECTORS, chance.choice([0, 0, 1, 1, 2])))
        return {
            "deviceClassName": chance.choice(["any", "any", "gpu", "nic"]),
            "selectors": selectors,
            "tolerations": chance.choice([[], [], [TOLERATION], [TOLERATION | {"effect": "NoSchedule"}]]),
            **amount,
        }

    def _claim(self, name, may_be_admin):
        chance, requests, names = self._random, [], []
        for own in "xy"[: chance.choice([1, 1, 2])]:
            if chance.random() < 0.3:
                # After one device of a later subrequest's `All`, kube-scheduler 1.34 goes on with the first.
                options = [{"name": n, **self._option(may_be_all=n == "a")} for n in "ab"]
                requests.append({"name": own, "firstAvailable": options})
                names.append(chance.choice([own, f"{own}/a"]))
            else:
                requests.append({"name": own, "exactly": self._option()})
                names.append(own)
        if may_be_admin and "exactly" in requests[0] and chance.random() < 0.25:
            requests[0]["exactly"]["adminAccess"] = True
        # kube-scheduler fails the whole pod where one node's `All` breaks a constraint.
        wants_all = "allocationMode" in str(requests)
        constraints = [
            {
                "matchAttribute": f"{DRIVER}/{attribute}",
                "requests": chance.sample(names, chance.randint(0, len(names))),
            }
            for attribute in ("root", "productName")
            if chance.random() < 0.3 and not wants_all
        ]
        return dra.claim(name, *requests, constraints=constraints)
