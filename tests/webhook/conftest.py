import contextlib

import pytest

from fairhorn_scheduler.config import load_config
from fairhorn_shims.webhook import WebhookSettings, parse_node_selector, run_webhook
from tests.cluster import builders, chart
from tests.cluster.admin import Admin, AdminError
from tests.cluster.waiting import eventually
from tests.cluster.webhooks import LocalWebhook, until_consulted


@pytest.fixture(scope="session")
def configurations():
    rendered = chart.render(webhook={"enabled": True, "failurePolicy": "Fail"})
    return [each for name, each in rendered.items() if "WebhookConfiguration/" in name]


@pytest.fixture
def owned_nodes():
    return ""


@pytest.fixture
async def webhook(configurations, owned_nodes, cluster, admin, tmp_path, background):
    """The webhook in this process, registered as the chart registers it."""
    local = LocalWebhook(tmp_path)
    settings = WebhookSettings(
        local.address,
        local.certificate,
        local.key,
        kubeconfig=cluster.kubeconfig,
        config_namespace=chart.NAMESPACE,
        names=("fairhorn", "yunikorn"),
        trusted_users=("operator",),
        owned_nodes=parse_node_selector(owned_nodes),
    )
    background(run_webhook(settings, lambda text: [str(each) for each in load_config(text).warnings]))
    await admin.create(builders.namespace(chart.NAMESPACE))
    for configuration in map(local.redirect, configurations):
        if configuration["kind"].startswith("Mutating"):
            del configuration["webhooks"][0]["namespaceSelector"]  # the webhook's own lists are under test
        await admin.create(configuration)

    async def refuses():
        invalid = builders.config_map("yunikorn-configs", {"queues.yaml": "["}, namespace=chart.NAMESPACE)
        try:
            await admin.create(invalid, dryRun="All")
        except AdminError as error:
            return error.status == 403

    await until_consulted(admin)
    await eventually(refuses)
    return local


@pytest.fixture
async def acting_as(cluster):
    """`await acting_as("ann", "ml")` is a client with that name and group, whom RBAC allows everything."""
    async with contextlib.AsyncExitStack() as stack:

        async def client(user, *groups):
            named = [("Impersonate-Group", group) for group in (*groups, "system:masters")]
            return await stack.enter_async_context(
                Admin(cluster, headers=[("Impersonate-User", user), *named])
            )

        yield client


@pytest.fixture
def configure(admin):
    """Store `admissionController.*` settings, written with `__` for the dot."""

    async def store(**settings):
        data = {f"admissionController.{key.replace('__', '.')}": value for key, value in settings.items()}
        await admin.create(builders.config_map("yunikorn-configs", data, namespace=chart.NAMESPACE))

    return store
