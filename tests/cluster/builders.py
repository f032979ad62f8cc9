"""Objects for `admin.create`, with only what the API server insists on filled in."""


def manifest(api_version, kind, name, *, namespace=None, labels=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name, **metadata):
    return manifest("v1", "Namespace", name, **metadata)


def config_map(name, data, **fields):
    return manifest("v1", "ConfigMap", name, data=data, **fields)


def node(name, allocatable=None, *, labels=None, **spec):
    """8 CPUs, 32Gi and 110 pods, unless `allocatable` says otherwise."""
    room = {"cpu": "8", "memory": "32Gi", "pods": "110"} | (allocatable or {})
    labels = {"kubernetes.io/hostname": name} | (labels or {})
    return manifest(
        "v1", "Node", name, labels=labels, spec=spec, status={"capacity": room, "allocatable": room}
    )


def container(name="main", requests=None, **fields):
    requests = requests or {}
    # Only these may be overcommitted; any other resource needs an equal limit.
    limits = {key: value for key, value in requests.items() if key not in ("cpu", "memory")}
    return {"name": name, "image": "unused", "resources": {"requests": requests, "limits": limits}, **fields}


def pod(name, requests=None, *, namespace="default", labels=None, annotations=None, **spec):
    """A pod for Fairhorn to schedule; other keywords are fields of its spec."""
    spec = {"schedulerName": "fairhorn", "containers": [container("main", requests)], **spec}
    return manifest("v1", "Pod", name, namespace=namespace, labels=labels, annotations=annotations, spec=spec)


def daemon_set(name, requests, **spec):
    """For kube-scheduler; other keywords are fields of its pods' spec."""
    labels = {"daemon": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container("main", requests)], **spec}}
    return manifest(
        "apps/v1", "DaemonSet", name, spec={"selector": {"matchLabels": labels}, "template": template}
    )
