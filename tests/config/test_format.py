"""What a valid file means."""

import re
from fractions import Fraction
from pathlib import Path

import pytest

from fairhorn_scheduler.config import Acl, LimitConfig, PlacementRule, QueueSettings, Template, load_config
from fairhorn_scheduler.config.properties import dynamic_settings
from tests.config.helpers import file_with, only_warning, queue_at

MANUAL = Path(__file__).parents[2] / "docs" / "configuration.md"


def test_blank_text_gives_a_queue_per_namespace():
    config = load_config(" \n")
    (partition,) = config.partitions
    assert (partition.name, partition.root.submit_acl.everyone, config.warnings) == ("default", True, ())
    assert partition.placement_rules == (PlacementRule("tag", "namespace", create=True),)


def test_every_example_in_the_manual_loads_without_warnings():
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    configs = [load_config(example) for example in examples]
    assert [config.warnings for config in configs] == [()] * len(configs)
    assert load_config("").partitions in [config.partitions for config in configs]


def test_a_missing_root_is_added_and_shown():
    config = load_config("partitions: [{name: DEFAULT, queues: [{name: A, submitacl: '*'}]}]")
    (partition,) = config.partitions
    assert (partition.name, partition.root.name, partition.root.submit_acl) == ("default", "root", Acl())
    assert [child.name for child in partition.root.children] == ["a"]
    root = {"name": "root", "parent": "true", "queues": [{"name": "A", "submitacl": "*"}]}
    assert config.document == {"partitions": [{"name": "default", "queues": [root]}]}


def test_root_may_be_capitalised_and_is_a_parent_without_children():
    root = queue_at("partitions: [{queues: [{name: Root}]}]", "root")
    assert (root.name, root.is_parent, root.children) == ("root", True, ())


def test_names_stay_text():
    names = ["no", "010", "2024", "null", "1e3", "0x1f", "2024-01-01"]
    root = queue_at(file_with(", ".join(f"{{name: {name}}}" for name in names)), "root")
    assert [child.name for child in root.children] == names


def test_keys_without_values_mean_their_defaults():
    bare = file_with("{name: a, resources: {max: }, limits: , properties: ~, queues: [], parent: null}, ~")
    assert load_config(bare).partitions == load_config(file_with("{name: a}")).partitions


def test_partition_settings():
    source = file_with(
        partition="name: GPU, preemption: {enabled: no, quotapreemptionenabled: True}, "
        "nodesortpolicy: {type: binpacking, resourceweights: {tpu: 0.5}}, usergroupresolver: {type: os}"
    )
    (partition,) = load_config(source).partitions
    assert (partition.name, partition.group_resolver) == ("GPU", "os")
    assert (partition.preemption_enabled, partition.quota_preemption_enabled) == (False, True)
    assert (partition.node_sort, partition.resource_weights) == ("binpacking", {"tpu": 0.5})


def test_the_node_sort_policy_may_be_one_word():
    (partition,) = load_config(file_with(partition="nodesortpolicy: binpacking")).partitions
    assert (partition.node_sort, partition.resource_weights) == ("binpacking", {"vcore": 1, "memory": 1})


@pytest.mark.parametrize(
    ("text", "count"), [("'7'", 7), ("1_000", 1000), ("0x10", 16), ("010", 8), ("1e2", 100)]
)
def test_counts_take_every_form_of_yaml_number(text, count):
    assert queue_at(file_with(root=f"maxapplications: {text}"), "root").max_applications == count


def test_zeros_bind_only_beside_a_positive_amount():
    source = file_with(
        "{name: a, resources: {max: {vcore: 0}, guaranteed: {vcore: 0}}}, "
        "{name: b, resources: {max: {vcore: 1, tpu: 0}}}"
    )
    unset = queue_at(source, "root.a")
    assert unset.max_resources == unset.guaranteed == {}
    assert queue_at(source, "root.b").max_resources == {"vcore": 1000, "tpu": 0}


@pytest.mark.parametrize("also_on_root", [False, True])
def test_partition_limits_belong_to_root(also_on_root):
    limits = "limits: [{limit: ci, users: 'system:serviceaccount:ci:run', maxresources: {vcore: 1}}]"
    root = queue_at(file_with(partition=limits, root=limits if also_on_root else ""), "root")
    assert root.limits == (LimitConfig("ci", ("system:serviceaccount:ci:run",), (), {"vcore": 1000}),)


def test_a_named_limit_above_frees_a_user_from_the_wildcard():
    source = file_with(
        "{name: a, limits: [{users: [sue], maxapplications: 5}]}",
        root="limits: [{users: [sue], maxapplications: 9}, {users: ['*'], maxapplications: 1}]",
    )
    assert queue_at(source, "root.a").limits[0].max_applications == 5


@pytest.mark.parametrize(
    ("text", "users", "groups"),
    [
        ("sue,bob", {"sue", "bob"}, set()),
        ("sue dev,ops", {"sue"}, {"dev", "ops"}),
        (" dev", set(), {"dev"}),
        (" sue   dev ", {"sue"}, {"dev"}),
        ("sue ", {"sue"}, set()),
        (" ", set(), set()),
        ("sue,*", {"sue"}, set()),
        (
            "system:serviceaccount:a:b system:serviceaccounts:c",
            {"system:serviceaccount:a:b"},
            {"system:serviceaccounts:c"},
        ),
    ],
)
def test_an_acl_lists_users_then_groups(text, users, groups):
    acl = queue_at(file_with(root=f"adminacl: '{text}'"), "root").admin_acl
    assert acl == Acl(users=frozenset(users), groups=frozenset(groups))


@pytest.mark.parametrize("text", ["*", " * ", "* dev", "sue *"])
def test_a_wildcard_list_admits_everyone(text):
    assert queue_at(file_with(root=f"adminacl: '{text}'"), "root").admin_acl.admits("anyone", [])


EVERY_PROPERTY = """properties: {
    application.sort.policy: fair, application.sort.priority: Disabled, priority.policy: FENCE,
    priority.offset: -5, preemption.policy: fence, preemption.delay: 1m, quota.preemption.delay: 2m,
    fairhorn.weight: 0.1, fairhorn.preemption.within: priority, owner: sue}"""


def test_a_child_inherits_all_but_priority_fences_and_weight():
    source = file_with(f"{{name: a, {EVERY_PROPERTY}, queues: [{{name: b}}]}}")
    parent, child = (queue_at(source, path).settings for path in ("root.a", "root.a.b"))
    shared = {
        "sort_policy": "fair",
        "priority_first": False,
        "preemption_delay": 60,
        "quota_preemption_delay": 120,
        "preempt_within": True,
    }
    assert child == QueueSettings(child.properties, **shared)
    assert parent == QueueSettings(
        parent.properties,
        priority_fence=True,
        priority_offset=-5,
        preemption_policy="fence",
        weight=Fraction(1, 10),
        **shared,
    )
    assert (child.properties["owner"], child.properties["priority.offset"]) == ("sue", "0")


def test_disabled_preemption_is_inherited_until_overridden():
    source = file_with(
        "{name: a, queues: [{name: b}, {name: c, properties: {preemption.policy: default}}]}",
        root="properties: {preemption.policy: Disabled}",
    )
    assert queue_at(source, "root.a.b").settings.preemption_policy == "disabled"
    assert queue_at(source, "root.a.c").settings.preemption_policy == "default"
    assert dynamic_settings(queue_at(source, "root.a").settings, None).preemption_policy == "disabled"


def test_a_dynamic_queue_takes_its_template_over_its_parents_preemption_settings():
    parent = queue_at(file_with(root=EVERY_PROPERTY), "root").settings
    bare = dynamic_settings(parent, None)
    assert bare == QueueSettings(bare.properties, preemption_delay=60, preempt_within=True)
    leaf = dynamic_settings(bare, Template(properties={"preemption.delay": "5s", "fairhorn.weight": "3"}))
    assert leaf == QueueSettings(leaf.properties, preemption_delay=5, preempt_within=True, weight=Fraction(3))


def test_a_template_passes_whole_to_parents_without_their_own():
    source = file_with(
        "{name: a, parent: true, childtemplate: {}}, {name: leaf}, "
        "{name: b, parent: true, childtemplate: {resources: {max: {vcore: 1}}}}",
        root="childtemplate: {maxapplications: 3}",
    )
    assert queue_at(source, "root.a").template == Template(max_applications=3)
    assert queue_at(source, "root.b").template == Template(max_resources={"vcore": 1000})
    assert queue_at(source, "root.leaf").template is None


def test_the_checksum_follows_the_text_but_not_a_stated_checksum():
    first = load_config(f"{file_with()}\nchecksum: ABC").checksum
    assert re.fullmatch("[0-9A-F]{64}", first)
    assert load_config(f"{file_with()}\nchecksum: {first}").checksum == first
    assert load_config(f"{file_with('{name: a}')}\nchecksum: ABC").checksum != first


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("# nothing yet", "built-in queue per namespace"),
        ("partitions: []", "no partitions"),
        ("partitions: [{queues: [{name: a}]}]", "no queue admits anyone"),
        (file_with() + "\n---\nmore: 1", "only the first YAML document"),
        (file_with("{name: a, resources: {max: {cpu: 1}}}"), "did you mean 'vcore'"),
        (file_with("{name: a, resources: {max: {vcore: 0}}}"), "only zeros means unlimited"),
        (file_with("{name: a, childtemplate: {resources: {max: {vcore: x}}}}"), "ignored on a leaf"),
        (file_with(root="childtemplate: {resources: {max: {a: 1}, guaranteed: {a: 2}}}"), "exceeds the max"),
        (file_with(root="properties: {preemption.dealy: 5s}"), "did you mean 'preemption.delay'"),
        (file_with(root="properties: {preemption.delay: 0s}"), "not a positive duration"),
        (file_with(root="properties: {application.sort.policy: FAIR}"), "the default applies"),
        (file_with(root="properties: {priority.offset: 2147483648}"), "not a 32-bit integer"),
        (file_with(root="properties: {fairhorn.weight: 0}"), "not a positive number"),
        (file_with(root="properties: {application.unschedasks.backoff: 5}"), "parked"),
        (file_with(root="adminacl: 'sue, bob'"), "it names groups"),
        (file_with(root="adminacl: 'sue,b!b'"), "'b!b' is not a user name"),
        (file_with(root="maxapplications: 010"), "octal"),
        (file_with(root="maxapplications: 1.5"), "rounded down to 1"),
        (file_with(partition="name: 'default '"), "invisible characters"),
        (file_with(partition="usergroupresolver: {type: ldap}"), "'ldap' is not supported"),
        (file_with(partition="placementrules: [{name: user, value: x}]"), "ignores its value"),
        (file_with(partition="placementrules: [{name: user, filter: {type: deny}}]"), "denies everyone"),
        (file_with(partition="placementrules: [{name: user, filter: {users: [a, 'b.*']}}]"), "must be alone"),
        (
            file_with(
                "{name: a, queues: [{name: b}]}", partition="placementrules: [{name: fixed, value: a}]"
            ),
            "is a parent",
        ),
    ],
    ids=lambda value: value[-40:],
)
def test_a_likely_slip_loads_with_a_warning(source, warning):
    assert warning in only_warning(source)


@pytest.mark.parametrize("off", ["off", "false", "No"])
def test_a_switch_reads_the_same_after_a_tool_has_rewritten_the_yaml(off):
    properties = f"fairhorn.reservation.patience: {off}, fairhorn.budget: {off}, fairhorn.paused: on"
    source = file_with(f"{{name: a, properties: {{{properties}}}}}")
    settings = queue_at(source, "root.a").settings
    assert (settings.patience, settings.budget, settings.paused) == (0, {}, True)
    assert not load_config(source).warnings
