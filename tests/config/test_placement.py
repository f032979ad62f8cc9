import pytest

from fairhorn_scheduler.config import load_config
from fairhorn_scheduler.config.placement import RECOVERY_QUEUE, place
from fairhorn_scheduler.messages import ApplicationSpec, Rejected
from tests.config.helpers import queues_of

QUEUES = """{name: open, submitacl: '*'}, {name: private, adminacl: bob}, {name: old, submitacl: '*'},
    {name: teams, submitacl: '*', queues: [{name: ml}]}, {name: gone, parent: true, submitacl: '*'}"""


def placed(rules, *, root_acl="", more="", forced=False, **app):
    source = f"""partitions: [{{placementrules: [{rules}],
        queues: [{{name: root, submitacl: '{root_acl}', queues: [{QUEUES}, {more}]}}]}}]"""
    (partition,) = load_config(source).partitions
    queues = queues_of(partition)
    queues["root.old"].draining = queues["root.gone"].draining = True
    spec = ApplicationSpec("job", **{"user": "sue", "groups": ("dev",), **app})
    return place(partition.placement_rules, spec, queues.get, forced=forced)


@pytest.mark.parametrize(
    ("rules", "app", "path"),
    [
        ("", {"queue": "Open"}, "root.open"),
        ("", {"queue": "root.Teams.ML"}, "root.teams.ml"),
        ("{name: provided, create: true}", {"queue": "a.b"}, "root.a_dot_b"),
        ("{name: provided, create: true, parent: {name: user}}", {"queue": "root.a.b"}, "root.a.b"),
        ("{name: User, create: true}", {"user": "root.Sue"}, "root.root_dot_sue"),
        (
            "{name: user, create: true}",
            {"user": "system:serviceaccount:a:b"},
            "root.system:serviceaccount:a:b",
        ),
        ("{name: tag, value: NameSpace, create: true}", {"tags": {"NAMESPACE": "web"}}, "root.web"),
        ("{name: fixed, value: rootless, create: true}", {}, "root.rootless"),
        ("{name: fixed, value: Teams.ml}", {}, "root.teams.ml"),
        ("{name: user, create: true, parent: {name: fixed, value: teams}}", {}, "root.teams.sue"),
        ("{name: user, create: true, parent: {name: fixed, value: root}}", {}, "root.sue"),
        ("{name: fixed, value: x, create: true, parent: {name: user, create: true}}", {}, "root.sue.x"),
    ],
)
def test_each_rule_names_its_queue(rules, app, path):
    assert placed(rules, root_acl="*", **app) == path


def test_a_rejection_says_why_each_rule_failed():
    rules = """{name: provided}, {name: tag, value: team}, {name: user}, {name: user, create: true},
        {name: fixed, value: old}, {name: fixed, value: private}, {name: user, filter: {users: [bob]}},
        {name: user, create: true, parent: {name: tag, value: org}}"""
    with pytest.raises(Rejected) as caught:
        placed(rules, queue="teams", more="{name: default}")
    assert str(caught.value).split("; ") == [
        "application 'job' cannot be placed in a queue: "
        "rule 1 (provided): queue root.teams is a parent, not a leaf",
        "rule 2 (tag): it has no tag 'team'",
        "rule 3 (user): queue root.sue does not exist",
        "rule 4 (user): no ACL lets user 'sue' submit to queue root.sue",
        "rule 5 (fixed): queue root.old is draining",
        "rule 6 (fixed): no ACL lets user 'sue' submit to queue root.private",
        "rule 7 (user): its filter excludes user 'sue'",
        "rule 8 (user): parent rule (tag): it has no tag 'org'",
        "as a last resort: no ACL lets user 'sue' submit to queue root.default",
    ]


def test_a_rejection_stays_short_with_many_rules():
    with pytest.raises(Rejected, match=r"rule 9 .*; 90 more rules failed; rule 100 "):
        placed("{name: user}," * 100)


def test_an_admin_may_submit():
    assert placed("", queue="private", user="bob") == "root.private"


@pytest.mark.parametrize("forced", [False, True])
@pytest.mark.parametrize(
    ("queue", "cause"),
    [
        ("no spaces", "invalid queue name"),
        ("root..a", "invalid queue name"),
        ("\N{KELVIN SIGN}", "invalid queue name"),
        ("root.open.child", "below root.open, which is a leaf"),
        ("root.gone.child", "below root.gone, which is draining"),
        ("root.teams.@Recovery@.a", "reserved"),
        pytest.param("root" + ".a" * 64, "nested too deeply", id="deep"),
    ],
)
def test_an_impossible_queue_ends_the_search(queue, cause, forced):
    with pytest.raises(Rejected, match=cause):
        placed("{name: provided, create: true}, {name: fixed, value: open}", queue=queue, forced=forced)


def test_a_parent_rule_may_not_give_a_leaf():
    with pytest.raises(Rejected, match=r"root\.open, which is a leaf"):
        placed("{name: user, parent: {name: provided}}, {name: fixed, value: open}", queue="open")


def test_after_the_last_rule_come_the_recovery_and_default_queues():
    default = "{name: default, submitacl: '*'}"
    assert placed("", queue="missing", more=default) == "root.default"
    assert placed("", queue="missing", more=default, forced=True) == RECOVERY_QUEUE
    assert placed("", queue="open", forced=True) == "root.open"


@pytest.mark.parametrize("existing", ["", "{name: '@recovery@'}"])
def test_only_a_forced_application_may_name_the_recovery_queue(existing):
    request = {"rules": "{name: provided, create: true}", "queue": RECOVERY_QUEUE, "more": existing}
    assert placed(**request, forced=True) == RECOVERY_QUEUE
    with pytest.raises(Rejected, match="@recovery@"):
        placed(**request, root_acl="*")


@pytest.mark.parametrize(
    ("rule_filter", "applies"),
    [
        ("type: allow", True),
        ("type: deny", False),
        ("users: [su]", False),
        ("users: [bob, sue]", True),
        ("users: ['u+']", True),
        ("users: ['^u']", False),
        ("users: ['s.*', 'b.*']", False),
        ("users: [bob], groups: ['^system:serviceaccounts:']", True),
        ("groups: ['system:serviceaccounts:ml']", True),
        ("type: Deny, groups: [dev]", False),
        ("type: deny, groups: [ops]", True),
    ],
)
def test_a_filter_decides_whom_a_rule_applies_to(rule_filter, applies):
    rules = f"{{name: fixed, value: open, filter: {{{rule_filter}}}}}, {{name: fixed, value: teams.ml}}"
    path = placed(rules, groups=("dev", "system:serviceaccounts:ml"))
    assert path == ("root.open" if applies else "root.teams.ml")
