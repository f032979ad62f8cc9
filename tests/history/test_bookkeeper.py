"""The bookkeeper follows the record of any run, and counts what the core's queues held."""

import random
from collections import Counter
from contextlib import closing

import pytest

from fairhorn_scheduler import Released, Scheduler, Termination, load_config
from fairhorn_server.history.bookkeeper import Bookkeeper
from fairhorn_server.history.records import Filter
from fairhorn_server.history.store import Store
from tests.core.chance import seeds
from tests.devices.test_properties import churn
from tests.devices.world import DeviceWorld
from tests.history.cluster import HOUR, close_to
from tests.views.test_record import CONFIGS, command


class Audit:
    """Samples the root queue after each change, and so needs no entry of the record."""

    def __init__(self, scheduler):
        scheduler.record.keep()
        self.scheduler, self.sampled, self.held, self.at = scheduler, Counter(), {}, scheduler.now
        self.books = Bookkeeper("rm", scheduler.now, lambda **_: True, lambda *_: None)

    def follow(self):
        now = self.scheduler.now
        self.books.recorded(self.scheduler.record.take_entries(), now)
        self.sampled.update({name: amount * (now - self.at) for name, amount in self.held.items()})
        self.held, self.at = dict(self.scheduler.partitions["default"].queues.root.used), now

    def check(self):
        self.follow()
        with closing(Store("")) as store:
            store.write(self.books.take(self.at))
            stored = {each.resource: each.seconds for each in store.usage(Filter(rm="rm"))}
        assert stored == close_to(+self.sampled)
        return stored


@pytest.mark.parametrize("seed", seeds(4))
def test_through_any_commands(seed):
    rng, scheduler = random.Random(seed), Scheduler(load_config(CONFIGS[0]), 1000.0)
    audit = Audit(scheduler)
    for number in range(1, 300):
        command(scheduler, rng, number)
        audit.follow()
        scheduler.advance(scheduler.now + rng.choice([0, 1, 15, 400]))
        while scheduler.schedule():
            pass
        for each in scheduler.take_decisions():
            if isinstance(each, Released) and each.termination is not Termination.STOPPED_BY_RM:
                scheduler.release("default", each.application_id, each.key, each.termination)
        audit.follow()
    assert audit.check()


@pytest.mark.parametrize("family", ["counted", "named"])
@pytest.mark.parametrize("seed", seeds(2))
def test_through_any_use_of_devices(seed, family, monkeypatch):
    observe, audits = DeviceWorld._observe, {}

    def audited(world):
        if world.scheduler not in audits:  # also after a restart
            audits[world.scheduler] = Audit(world.scheduler)
        audits[world.scheduler].follow()
        return observe(world)

    monkeypatch.setattr(DeviceWorld, "_observe", audited)
    churn(seed, family).run(HOUR)
    assert sum(len(each.check()) for each in audits.values())
