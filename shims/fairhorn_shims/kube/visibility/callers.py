"""Who is asking, and what they may read. The API server decides both."""

from dataclasses import dataclass
from urllib.parse import unquote

import msgspec
import structlog
from aiohttp import web

from fairhorn_shims.kubeapi import ApiClient, Certificate, Informer, Struct, resources
from fairhorn_shims.kubeapi.configmaps import ConfigMap

log = structlog.get_logger()

_SETTINGS = "extension-apiserver-authentication"
_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class _Verdict(Struct):
    allowed: bool = False


class _Review(Struct):
    status: _Verdict


@dataclass(frozen=True)
class Caller:
    api: ApiClient
    user: str
    groups: list[str]
    extra: dict[str, list[str]]

    async def may(self, verb: str, resource: str, namespace: str, *, group: str = "", name: str = "") -> bool:
        """An empty namespace means all of them."""
        what = {"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name}
        spec = {"user": self.user, "groups": self.groups, "extra": self.extra, "resourceAttributes": what}
        answer = await self.api.create(_REVIEWS, {"spec": spec})
        return msgspec.json.decode(answer, type=_Review).status.allowed


class FrontProxy:
    """The API server as it passes a request on: it shows its certificate, and names the user in headers."""

    def __init__(self, api: ApiClient, certificate: Certificate) -> None:
        self._api = api
        self._certificate = certificate
        self._settings: dict[str, str] = {}
        self.informer = Informer(
            api,
            resources.CONFIG_MAPS,
            ConfigMap,
            self._changed,
            namespace="kube-system",
            field_selector=f"metadata.name={_SETTINGS}",
        )

    def caller(self, request: web.Request) -> Caller | None:
        """None unless the request came through the API server, since anyone can write a header."""
        # The handshake has checked a certificate against the front proxy's authority, if there was one.
        peer = request.get_extra_info("peercert")
        if not peer:
            return None
        names = {value for part in peer["subject"] for key, value in part if key == "commonName"}
        if (allowed := self._listed("allowed-names")) and names.isdisjoint(allowed):
            return None
        extra: dict[str, list[str]] = {}
        for prefix in map(str.lower, self._listed("extra-headers-prefix")):
            for header, value in request.headers.items():
                if header.lower().startswith(prefix):
                    extra.setdefault(unquote(header.lower().removeprefix(prefix)), []).append(value)
        users, groups = (
            [value for header in self._listed(kind) for value in request.headers.getall(header, ()) if value]
            for kind in ("username-headers", "group-headers")
        )
        return Caller(self._api, users[0], groups, extra) if users else None

    def _listed(self, key: str) -> list[str]:
        text = self._settings.get(f"requestheader-{key}") or "null"
        return msgspec.json.decode(text, type=list[str] | None) or []

    def _changed(self, _old: ConfigMap | None, new: ConfigMap | None) -> None:
        self._settings = new.data if new else {}
        authorities = self._settings.get("requestheader-client-ca-file", "")
        self._certificate.trust_clients(authorities)
        if not authorities:
            log.warning(
                "nobody can use the visibility API: kube-apiserver has no --requestheader-client-ca-file"
            )
