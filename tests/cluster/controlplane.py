"""etcd and kube-apiserver on loopback."""

import asyncio
import base64
import http.client
import json
import re
import secrets
import shutil
import ssl
import time

import trustme

from tests.cluster.processes import LOOPBACK, Process, free_ports

# What the API server makes for itself, some of it after it is ready; and CRDs, being slow to install.
_KEPT = re.compile(
    r"/registry/(apiextensions|apiregistration|flowschemas|prioritylevel|ranges|ipaddresses|servicecidrs"
    r"|masterleases|peerserverleases|services/specs/default/kubernetes$|leases/kube-system/apiserver-"
    r"|configmaps/kube-system/(extension-apiserver|kube-apiserver))"
)
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")


def write_kubeconfig(path, cluster, user, namespace="default"):
    """`cluster` and `user` are those sections of the file."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [
            {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}
        ],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    return path


class ControlPlane:
    def __init__(self, home, etcd, apiserver):
        self._home, self._etcd_program, self._apiserver_program = home, etcd, apiserver
        self._etcd_port, self._peer_port, self.port = free_ports(3)
        self._etcd = self._apiserver = None
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.token = secrets.token_hex(16)
        self.authority, self._key = home / "apiserver.crt", home / "apiserver.key"
        self.client_authority = trustme.CA()
        self.client_authority.cert_pem.write_to_path(home / "clients.crt")
        self.proxy_authority = trustme.CA()
        self.proxy_authority.cert_pem.write_to_path(home / "proxies.crt")
        proxy = self.proxy_authority.issue_cert(LOOPBACK, common_name="front-proxy")
        proxy.private_key_and_cert_chain_pem.write_to_path(home / "proxy.pem")
        self.endpoint = {"server": self.url, "certificate-authority": str(self.authority)}
        self.kubeconfig = write_kubeconfig(home / "kubeconfig", self.endpoint, {"token": self.token})

    def start(self):
        (self._home / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        clients, peers = (f"http://{LOOPBACK}:{port}" for port in (self._etcd_port, self._peer_port))
        flags = {
            "data-dir": self._home / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
            "max-txn-ops": 1_000_000,
            "max-request-bytes": 10 * 2**20,
        }
        self._etcd = self._run(self._etcd_program, flags, "etcd.log")
        self._start_apiserver()
        self._wait_until_ready()
        self._at_start = {entry["key"]: entry for entry in self._stored(with_values=True)}

    def close(self):
        for process in filter(None, (self._apiserver, self._etcd)):
            process.kill()
        shutil.rmtree(self._home / "etcd", ignore_errors=True)

    async def restart(self):
        """SIGKILL the API server and start it again on the same port and data. Takes seconds."""
        self._apiserver.kill()
        self._start_apiserver()  # not in the thread: a child ends with the thread that started it
        await asyncio.to_thread(self._wait_until_ready)

    def empty(self):
        """Undo what tests stored. Done in etcd, where it takes one request and no finalizer can object."""
        changes = []
        for entry in self._stored():
            original, name = self._at_start.get(entry["key"]), base64.b64decode(entry["key"]).decode()
            if original is None and not _KEPT.match(name):
                changes.append({"request_delete_range": {"key": entry["key"]}})
            elif original and name.startswith("/registry/namespaces/") and entry["version"] != "1":
                changes.append({"request_put": {"key": entry["key"], "value": original["value"]}})
        self._ask_etcd("txn", {"success": changes})

    def undo_removal(self, deleted):
        """Leave a pod marked but stored, as an interrupted DELETE does. `deleted` is a DELETE's answer."""
        metadata = deleted["metadata"]
        key = base64.b64encode("/registry/pods/{namespace}/{name}".format(**metadata).encode()).decode()
        (marked,) = self._ask_etcd("range", {"key": key, "revision": int(metadata["resourceVersion"]) - 1})[
            "kvs"
        ]
        self._ask_etcd("put", {"key": key, "value": marked["value"]})

    def tls(self):
        context = ssl.create_default_context(cafile=self.authority)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def _run(self, program, flags, log):
        return Process([program, *(f"--{name}={value}" for name, value in flags.items())], self._home / log)

    def _start_apiserver(self):
        key = self._key  # the server makes it; it will do for signing tokens too
        flags = {
            "etcd-servers": f"http://{LOOPBACK}:{self._etcd_port}",
            "cert-dir": self._home,
            "secure-port": self.port,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "external-hostname": LOOPBACK,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "127.0.1.0/24",
            "service-account-issuer": self.url,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "token-auth-file": self._home / "tokens.csv",
            "client-ca-file": self._home / "clients.crt",
            "requestheader-client-ca-file": self._home / "proxies.crt",  # for aggregated APIs, as by kubeadm
            "requestheader-allowed-names": "front-proxy",
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
            "proxy-client-cert-file": self._home / "proxy.pem",
            "proxy-client-key-file": self._home / "proxy.pem",
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",  # they rely on controllers
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",  # as on OpenShift
            "feature-gates": "DRAConsumableCapacity=true,DRADeviceTaints=true,DRAPartitionableDevices=true,"
            "DRAExtendedResource=true,DRADeviceBindingConditions=true",  # all on from 1.36
            "runtime-config": "resource.k8s.io/v1alpha3=true",
            "profiling": "false",
        }
        self._apiserver = self._run(self._apiserver_program, flags, "apiserver.log")

    def _wait_until_ready(self):
        deadline = time.monotonic() + 170
        for path in ("/readyz", *(f"/api/v1/namespaces/{name}" for name in _SYSTEM_NAMESPACES)):
            while not (self._key.exists() and self._answers(path)):
                for process in (self._etcd, self._apiserver):
                    assert process.exit_code is None, f"{process.command[0]} ended: {process.output[-2000:]}"
                assert time.monotonic() < deadline, f"no API server: {self._apiserver.output[-2000:]}"
                time.sleep(0.1)

    def _answers(self, path):
        connection = http.client.HTTPSConnection(LOOPBACK, self.port, context=self.tls(), timeout=10)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def _stored(self, with_values=False):
        first, end = (base64.b64encode(key).decode() for key in (b"/registry/", b"/registry0"))
        return self._ask_etcd("range", {"key": first, "range_end": end, "keys_only": not with_values})["kvs"]

    def _ask_etcd(self, call, body):
        connection = http.client.HTTPConnection(LOOPBACK, self._etcd_port, timeout=60)
        try:
            connection.request("POST", f"/v3/kv/{call}", json.dumps(body))
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)
        finally:
            connection.close()
