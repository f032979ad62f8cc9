"""Pods that share one AskSpec and bring their own identities are scheduled as if each had its own."""

from dataclasses import astuple, replace

import pytest

from fairhorn_scheduler import Identity, term_tags
from tests.core.chance import seeds
from tests.planner.jobs import Churn
from tests.planner.oracle import Rules
from tests.planner.world import World


def share_specs(monkeypatch):
    """As the server does."""
    do, specs = World.do, {}

    def sharing(world, command, *arguments, **options):
        if command == "submit":
            app, key, spec, node = arguments
            terms = replace(spec, tags=dict(term_tags(spec.tags)))
            arguments = app, key, specs.setdefault(repr(astuple(terms)), terms), node, Identity(spec.tags)
        do(world, command, *arguments, **options)

    monkeypatch.setattr(World, "do", sharing)


@pytest.mark.parametrize("seed", seeds(3))
def test_sharing_changes_no_decision(seed, monkeypatch):
    def log():
        churn = Churn(seed, endless=0.3, upsets=True, preemption=True, topology=seed % 2)
        churn.play(20)
        return churn.world.log

    apart = log()
    share_specs(monkeypatch)
    assert log() == apart


@pytest.mark.parametrize("first", ['"labels": 5', '"nodes": 5, "nodes": []'])
def test_constraints_that_are_accepted_with_a_repeated_field_are_not_refused_later(first, monkeypatch):
    share_specs(monkeypatch)
    world = World()
    world.node("n", gpu=2)
    text = f'{{"version": 1, {first}, "labels": {{"job": "noisy"}}}}'
    world.ask(world.app("odd"), gpu=1, tags={"fairhorn/constraints": text})
    world.run(1)
    world.ask(world.app("shy"), gpu=1, rules=Rules(avoids="noisy"))
    world.run(1)
    assert world.running("odd", "shy") == (1, 0)
