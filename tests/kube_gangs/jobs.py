"""Jobs for the real Job controller, and stand-ins for the kinds that the tests' API server lacks."""

import json
import re

from tests.cluster.admin import PODS
from tests.cluster.builders import manifest, pod
from tests.cluster.waiting import eventually

LONG_AGO = "2020-01-01T00:00:00Z"
API = "scheduling.k8s.io"
STAND_IN = "scheduling.example.com"


def job_spec(parallelism, completions=None, *, labels=None, annotations=None, **pod_spec):
    spec = pod("", {"cpu": "1"}, restartPolicy="Never", **pod_spec)["spec"]
    return {
        "parallelism": parallelism,
        "completions": completions or parallelism,
        "completionMode": "Indexed",
        "template": {"metadata": {"labels": labels or {}, "annotations": annotations or {}}, "spec": spec},
    }


def job(name, *sizes, **template):
    return manifest("batch/v1", "Job", name, spec=job_spec(*sizes, **template))


async def live_pods(admin, count, selector):
    """Wait until there are just so many that have not ended. In order of name."""

    async def listed():
        pods = await admin.list(PODS, labelSelector=selector, fieldSelector="status.phase=Pending")
        assert len(pods) == count, list(pods)
        return [pods[name] for name in sorted(pods)]

    return await eventually(listed)


async def end(admin, *pods, phase="Succeeded"):
    """Long ago, so that the Job controller does not pause before a retry."""
    state = {"terminated": {"exitCode": int(phase == "Failed"), "finishedAt": LONG_AGO}}
    status = {"name": "main", "image": "unused", "imageID": "", "ready": False, "restartCount": 0}
    for each in pods:
        await admin.set_status(each, phase=phase, containerStatuses=[status | {"state": state}])


async def collect(admin, *pods):
    """Delete finished pods, as happens when their node goes, once their Job has counted them."""

    async def counted():
        return not any([(await admin.get(each))["metadata"].get("finalizers") for each in pods])

    await eventually(counted)
    for each in pods:
        await admin.delete(each)


def stand_in(group, kind, *versions, scope="Namespaced", plural=""):
    """A CRD that stores whatever it is given."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = plural or f"{kind.lower()}s"
    served = {"served": True, "schema": schema, "subresources": {"status": {}}}
    return manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"{plural}.{group}",
        spec={
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": name, "storage": name == versions[0], **served} for name in versions],
        },
    )


def rewriting(field, value_for):
    """For a proxy: makes a field that the API server does not have of each pod's `hostname`."""

    def replacement(match):
        return f'"{field}":{json.dumps(value_for(match[1].decode()))}'.encode()

    return lambda body: re.sub(rb'"hostname":"([^"]*)"', replacement, body)


async def short_of_room(kube, pods):
    """Wait until each is told that its gang does not fit."""
    for each in pods:
        await kube.waits(each, "Unschedulable", "gang")


async def give_cpus(admin, count):
    await admin.set_status("/api/v1/nodes/a", allocatable={"cpu": str(count)})
