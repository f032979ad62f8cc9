import asyncio
import base64
import json
import os
import subprocess
import sys

import pytest
import trustme
import yaml

from fairhorn_shims.kubeapi import CredentialsError, Refused, connect, credentials
from tests.cluster import builders
from tests.cluster.controlplane import write_kubeconfig
from tests.cluster.waiting import eventually

PLUGIN_API = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)


async def identity(api):
    review = await api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}, attempts=1)
    return json.loads(review)["status"]["userInfo"]


async def who(api):
    return (await identity(api))["username"]


def plugin_user(folder, status):
    """A plugin that prints `status`, from a file that the test may rewrite, and notes each run."""
    (folder / "answer").write_text(
        json.dumps({"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": status})
    )
    (folder / "plugin").write_text(f"#!/bin/sh\necho run >> '{folder}/runs'\ncat '{folder}/answer'\n")
    (folder / "plugin").chmod(0o755)
    return {"exec": {"apiVersion": PLUGIN_API, "command": "./plugin"}}


async def test_a_rotated_token_file_is_read_after_a_401(cluster, tmp_path):
    (tmp_path / "token").write_text("expired\n")
    async with connect(
        write_kubeconfig(tmp_path / "config", cluster.endpoint, {"tokenFile": "token"})
    ) as api:
        with pytest.raises(Refused) as refusal:
            await who(api)
        assert refusal.value.status == 401
        (tmp_path / "token").write_text(f"{cluster.token}\n")
        assert await who(api) == "admin"


async def test_the_service_account_is_used_in_a_pod_and_read_again_in_time(
    cluster, admin, tmp_path, monkeypatch
):
    await admin.create(builders.manifest("v1", "ServiceAccount", "robot"))
    (tmp_path / "token").write_text(cluster.token)
    (tmp_path / "namespace").write_text("team")
    (tmp_path / "ca.crt").write_bytes(cluster.authority.read_bytes())
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    async with connect(reread_seconds=0.05) as api:
        assert (await who(api), api.namespace) == ("admin", "team")
        (tmp_path / "token").write_text(await admin.token_for("default", "robot"))

        async def rotated():
            return await who(api) == "system:serviceaccount:default:robot"

        await eventually(rotated)

    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    assert (await credentials.load_credentials(None)).server == f"https://[::1]:{cluster.port}"


async def test_an_exec_plugin_runs_once_more_for_a_burst_of_401s(cluster, tmp_path):
    user = plugin_user(tmp_path, {"token": "revoked", "expirationTimestamp": "2999-01-01T00:00:00Z"})
    async with connect(
        write_kubeconfig(tmp_path / "config", cluster.endpoint, user), reread_seconds=0.001
    ) as api:
        plugin_user(tmp_path, {"token": cluster.token, "expirationTimestamp": "2999-01-01T00:00:00Z"})
        assert await asyncio.gather(*(who(api) for _ in range(10))) == ["admin"] * 10
    assert (tmp_path / "runs").read_text().count("run") == 2


@pytest.mark.parametrize("source", ["kubeconfig", "plugin"])
async def test_a_client_certificate_signs_in(cluster, tmp_path, source):
    issued = cluster.client_authority.issue_cert("ann.example.test", common_name="ann")
    certificate, key = issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()
    user = {
        "client-certificate-data": base64.b64encode(certificate).decode(),
        "client-key-data": base64.b64encode(key).decode(),
    }
    if source == "plugin":
        user = plugin_user(
            tmp_path, {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}
        )
    async with connect(write_kubeconfig(tmp_path / "config", cluster.endpoint, user)) as api:
        assert await who(api) == "ann"


async def test_a_user_who_acts_as_another_has_only_that_ones_rights(cluster, tmp_path):
    extra = {"example.test/team name": ["vision", "speech"]}
    user = {"token": cluster.token, "as": "zoë", "as-uid": "7", "as-groups": ["ml", "ops"]}
    path = write_kubeconfig(tmp_path / "config", cluster.endpoint, user | {"as-user-extra": extra})
    async with connect(path) as api:
        groups = ["ml", "ops", "system:authenticated"]
        assert await identity(api) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
        with pytest.raises(Refused, match="forbidden"):
            await api.request("GET", "/api/v1/nodes")


@pytest.mark.parametrize("asks", [True, False])
async def test_an_exec_plugin_is_told_of_the_cluster_if_it_asks(tmp_path, asks):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
    user = plugin_user(tmp_path, {"token": "t"})
    user["exec"] |= {"provideClusterInfo": asks, "args": ["told"]}
    with (tmp_path / "plugin").open("a") as plugin:
        plugin.write(f"printenv KUBERNETES_EXEC_INFO > '{tmp_path}'/$1\n")
    named = {"server": "https://127.0.0.1:1", "tls-server-name": "api"}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "batch"}}]
    endpoint = named | {"certificate-authority": "ca.crt", "extensions": extensions}
    await credentials.load_credentials(write_kubeconfig(tmp_path / "config", endpoint, user))
    authority = base64.b64encode((tmp_path / "ca.crt").read_bytes()).decode()
    expected = named | {"certificate-authority-data": authority, "config": {"audience": "batch"}}
    assert json.loads((tmp_path / "told").read_text())["spec"].get("cluster") == (expected if asks else None)


@pytest.mark.parametrize(
    ("user", "complaint"),
    [
        ({"as-groups": ["ml"]}, "need `as` too"),
        ({"as": "ann", "as-groups": "ml"}, "as-groups"),
        ({"as": "ann\n"}, "line break"),
        ({"auth-provider": {"name": "azure"}}, "auth-provider 'azure' is not supported"),
    ],
)
async def test_a_user_that_cannot_be_honoured_is_refused(tmp_path, user, complaint):
    path = write_kubeconfig(tmp_path / "config", {"server": "http://127.0.0.1:1"}, {"token": "t", **user})
    with pytest.raises(CredentialsError, match=complaint):
        await credentials.load_credentials(path)


async def test_a_server_from_another_authority_is_not_trusted(cluster, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.crt")
    endpoint = cluster.endpoint | {"certificate-authority": "other.crt"}
    async with connect(write_kubeconfig(tmp_path / "config", endpoint, {"token": cluster.token})) as api:
        with pytest.raises(Refused, match="CERTIFICATE_VERIFY_FAILED"):
            await who(api)


async def test_another_clusters_token_is_never_sent_here(cluster, tmp_path):
    path = write_kubeconfig(tmp_path / "config", cluster.endpoint, {"token": "expired"})
    async with connect(path) as api:
        write_kubeconfig(path, {"server": "http://127.0.0.1:1"}, {"token": cluster.token})
        with pytest.raises(Refused) as refusal:
            await who(api)
    assert refusal.value.status == 401


async def test_of_several_files_the_first_chooses_the_context(cluster, tmp_path, monkeypatch):
    (tmp_path / "empty").write_text("")
    (tmp_path / "other").write_text("current-context: other\n")
    paths = [tmp_path / "absent", tmp_path / "empty", cluster.kubeconfig, tmp_path / "other"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    async with connect() as api:
        assert await who(api) == "admin"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_kubeconfig_saved_on_windows(cluster, tmp_path, encoding):
    text = yaml.safe_dump(json.loads(cluster.kubeconfig.read_text()))
    (tmp_path / "config").write_text(text, encoding=encoding, newline="\r\n")
    async with connect(tmp_path / "config") as api:
        assert await who(api) == "admin"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "no such file"),
        ("", "no current-context"),
        ("- a list", "not laid out"),
        ("users:\n  token: [secret", "line 2 is not valid YAML$"),
        ("current-context: gone\ncontexts: []", "gone"),
    ],
)
async def test_an_unusable_kubeconfig_is_explained(tmp_path, text, complaint):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=complaint):
        await credentials.load_credentials(tmp_path / "config")


def test_loading_credentials_imports_none_of_the_libraries_models(tmp_path):
    path = write_kubeconfig(tmp_path / "config", {"server": "http://127.0.0.1:1"}, {"token": "t"})
    program = (
        "import asyncio, sys; from fairhorn_shims.kubeapi.credentials import load_credentials;"
        "asyncio.run(load_credentials(sys.argv[1])); print([m for m in sys.modules if 'kubernetes' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "[]\n"
