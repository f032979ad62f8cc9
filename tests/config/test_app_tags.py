import pytest

from fairhorn_scheduler.config.app_tags import AppTags, read_app_tags
from fairhorn_scheduler.messages import Rejected


def test_known_tags_are_read_in_any_case():
    tags = {
        "Application.Create.Force": "T",
        "namespace.resourceQuota": '{"resources": {"vcore": {"value": 2000}, "tpu": {}}}',
        "namespace.resourceguaranteed": '{"resources": {"memory": {"value": 5}}}',
        "namespace.resourcemaxapps": "3",
        "yunikorn.apache.org/creationTime": "1700000000",
        "fairhorn/gang-min": "4",
    }
    assert read_app_tags("job", tags) == AppTags(True, {"vcore": 2000, "tpu": 0}, {"memory": 5}, 3, 1.7e9, 4)


def test_malformed_tags_are_ignored():
    tags = {
        "application.create.force": "yes",
        "namespace.resourcemaxapps": "-1",
        "yunikorn.apache.org/creationTime": "9" * 5000,
    }
    assert read_app_tags("job", tags) == AppTags()


@pytest.mark.parametrize(
    "text",
    [
        *("", "{", "null", "[]", "{}", '{"resources": []}', '{"resources": {"a": 1}}', "[" * 100_000),
        *(f'{{"resources": {{"a": {{"value": {value}}}}}}}' for value in (0, -1, 1.5, "true", '"1"', 2**63)),
    ],
    ids=lambda text: text[:50],
)
def test_an_unusable_quota_is_ignored(text):
    assert read_app_tags("job", {"namespace.resourcequota": text}).quota is None


@pytest.mark.parametrize("text", ["", "0", "-2", "1.5", "four"])
def test_a_bad_gang_size_rejects_the_application(text):
    with pytest.raises(Rejected, match=r"'job'.*gang-min must be a positive integer"):
        read_app_tags("job", {"fairhorn/gang-min": text})
