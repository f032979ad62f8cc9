"""Where the cluster is and who we are: a kubeconfig, or the pod's own service account."""

import asyncio
import base64
import importlib
import importlib.util
import json
import os
import ssl
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import quote

import msgspec
import yaml

from .errors import CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PLUGIN_SECONDS = 120
_AUTH_PROVIDERS = ("gcp", "oidc")
# What an exec plugin is told of the cluster, besides its authority and its own extension.
_CLUSTER_INFO = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"

Headers = tuple[tuple[str, str], ...]
"""Pairs, because a name may repeat."""


@dataclass(frozen=True)
class Credentials:
    context: str
    server: str
    namespace: str
    headers: Headers
    tls: ssl.SSLContext | bool
    tls_material: tuple[object, ...]
    server_name: str | None
    proxy: str | None
    expires: float | None
    """Unix seconds, if an exec plugin said so."""

    def lasts(self, seconds: float) -> bool:
        return self.expires is not None and self.expires - time.time() > seconds


class _Impersonation(msgspec.Struct, rename="kebab"):
    user: str | None = msgspec.field(default=None, name="as")
    as_uid: str | None = None
    as_groups: tuple[str, ...] | None = None
    as_user_extra: dict[str, tuple[str, ...]] | None = None


async def load_credentials(kubeconfig: Path | str | None, previous: Credentials | None = None) -> Credentials:
    """Read `kubeconfig`; failing that `$KUBECONFIG`, the service account, then `~/.kube/config`.

    With `previous`, stay with its cluster, whatever `kubectl config use-context` has done since.
    """
    paths = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    if not paths and "KUBERNETES_SERVICE_HOST" not in os.environ:
        paths = "~/.kube/config"
    try:
        context = previous.context if previous else None
        loader = _from_files(paths, context) if paths else _from_service_account()
        # The loader passes over these parts of a user in silence.
        user = loader._user.value if loader._user else {}
        impersonation = _impersonation(user)
        if loader.provider not in (None, *_AUTH_PROVIDERS):
            raise CredentialsError(f"auth-provider {loader.provider!r} is not supported; use an exec plugin")
        if (user.get("exec") or {}).get("provideClusterInfo"):
            _provide_cluster_info(user["exec"], loader._cluster)
        settings = SimpleNamespace(api_key={})
        async with asyncio.timeout(_PLUGIN_SECONDS):
            await loader.load_and_set(settings)
        credentials = _gather(loader, vars(settings), impersonation, previous)
    except Exception as error:  # the loader lets anything through, from KeyError to YAML errors
        source = f"the kubeconfig {paths}" if paths else "the pod's service account"
        raise CredentialsError(f"cannot use {source}: {_describe(error)}") from error
    if previous and credentials.server != previous.server:
        raise CredentialsError(f"the kubeconfig now names {credentials.server}; restart to move there")
    return credentials


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"its exec plugin gave no answer in {_PLUGIN_SECONDS} s"
    if isinstance(error, TypeError | AttributeError | KeyError | AssertionError):
        return "it is not laid out as clusters, contexts and users"
    if mark := getattr(error, "problem_mark", None):  # YAML's own message would quote a line, maybe a token
        return f"line {mark.line + 1} is not valid YAML"
    return str(error)


def _from_files(paths: str, context: str | None) -> Any:
    """Merged as kubectl does it. The library's merger would let the last file choose the context."""
    library = _loader_module()
    files = [
        path
        for path in (Path(each).expanduser() for each in paths.split(os.pathsep) if each)
        if path.exists()
    ]
    if not files:
        raise CredentialsError("no such file; name one with --kubeconfig")
    sections: dict[str, dict[str, Any]] = {"clusters": {}, "contexts": {}, "users": {}}
    for file in files:
        config = yaml.safe_load(file.read_bytes()) or {}
        context = context or config.get("current-context")
        for section, entries in sections.items():
            for entry in config.get(section) or ():
                plugin = (entry.get("user") or {}).get("exec") or {}
                if os.sep in plugin.get("command", ""):  # like any path in the file, it starts there
                    plugin["command"] = str(file.absolute().parent / plugin["command"])
                entries.setdefault(
                    entry["name"], library.ConfigNode(f"{section}/{entry['name']}", entry, str(file))
                )
    if not context:
        raise CredentialsError("it sets no current-context")
    merged = {section: list(entries.values()) for section, entries in sections.items()}
    return library.KubeConfigLoader(merged, active_context=context, config_base_path=None)


def _from_service_account() -> Any:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    parts = {
        "cluster": {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")},
        "user": {"tokenFile": str(SERVICE_ACCOUNT / "token")},
        "context": {"cluster": "pod", "user": "pod", "namespace": namespace},
    }
    config = {f"{part}s": [{"name": "pod", part: fields}] for part, fields in parts.items()}
    return _loader_module().KubeConfigLoader(config, active_context="pod")


def _impersonation(user: dict[str, Any]) -> Headers:
    wanted = msgspec.convert(user, _Impersonation)
    headers = [("Impersonate-Uid", wanted.as_uid)] if wanted.as_uid else []
    headers += [("Impersonate-Group", group) for group in wanted.as_groups or ()]
    for key, values in (wanted.as_user_extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if wanted.user:
        headers.append(("Impersonate-User", wanted.user))
    elif headers:
        raise CredentialsError("its user has as-uid, as-groups or as-user-extra, which need `as` too")
    if not all(value.isprintable() for _, value in headers):
        raise CredentialsError("whom its user acts as holds a line break or a control character")
    return tuple(headers)


def _provide_cluster_info(plugin: dict[str, Any], cluster: Any) -> None:
    """The loader overwrites KUBERNETES_EXEC_INFO with one that has no cluster, so `env` sets it after."""
    fields = cluster.value
    info = {name: fields[name] for name in _CLUSTER_INFO if fields.get(name)}
    if data := fields.get("certificate-authority-data"):
        info["certificate-authority-data"] = data
    elif file := fields.get("certificate-authority"):
        authority = (Path(cluster.path).parent / file).read_bytes()
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in fields.get("extensions") or ():
        if extension["name"] == _PLUGIN_EXTENSION:
            info["config"] = extension["extension"]
    spec = {"cluster": info, "interactive": False}
    request = json.dumps(
        {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}, default=str
    )
    arguments = [f"KUBERNETES_EXEC_INFO={request}", plugin["command"], *(plugin.get("args") or ())]
    plugin.update(command="env", args=arguments)


def _gather(
    loader: Any, settings: dict[str, Any], impersonation: Headers, previous: Credentials | None
) -> Credentials:
    server = settings.get("host", "")
    if not server.startswith(("https://", "http://")):
        raise CredentialsError(f"its server must start with https://, not {server!r}")
    token = settings["api_key"].get("BearerToken", "").strip()
    if not token.isprintable():
        raise CredentialsError("its token holds a line break or a control character")
    authority, certificate, key = files = [settings.get(n) for n in ("ssl_ca_cert", "cert_file", "key_file")]
    verify = settings.get("verify_ssl", True)
    material = (verify, *(file and Path(file).read_bytes() for file in files))

    tls: ssl.SSLContext | bool = False
    if previous and previous.tls_material == material:
        tls = previous.tls  # the same context keeps the open connections in use
    elif server.startswith("https://"):
        tls = ssl.create_default_context(cafile=authority)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse authorities that kubectl takes
        if not verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if certificate:
            tls.load_cert_chain(certificate, key)

    expiry = getattr(loader, "exec_plugin_expiry", None)
    return Credentials(
        context=loader.current_context["name"],
        server=server,
        namespace=loader.current_context["context"].get("namespace") or "default",
        headers=(("Authorization", token), *impersonation) if token else impersonation,
        tls=tls,
        tls_material=material,
        server_name=settings.get("tls_server_name"),
        proxy=settings.get("proxy"),
        expires=expiry.timestamp() if expiry else None,
    )


@cache
def _loader_module() -> Any:
    """kubernetes-asyncio's kubeconfig loader, without the rest of that package.

    Importing the package builds some 800 model classes, which costs seconds of CPU. The loader only
    names two of them, so it is imported against an empty stand-in that is then removed again.
    """
    package, wanted = "kubernetes_asyncio", "kubernetes_asyncio.config.kube_config"
    spec = None if package in sys.modules else importlib.util.find_spec(package)
    if spec is None:
        return importlib.import_module(wanted)
    client = ModuleType(f"{package}.client")
    vars(client).update(ApiClient=object, Configuration=object)
    sys.modules.update({package: importlib.util.module_from_spec(spec), client.__name__: client})
    try:
        return importlib.import_module(wanted)
    except ImportError:
        pass  # a release whose loader needs more: pay for the whole package below
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
    return importlib.import_module(wanted)
