"""Claims and volumes."""

from tests.cluster.builders import manifest, pod

ZONE = "topology.kubernetes.io/zone"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
DRIVER, NO_PROVISIONER = "disk.example.com", "kubernetes.io/no-provisioner"


def storage(kind, name, **fields):
    return manifest("storage.k8s.io/v1", kind, name, **fields)


def late_class(name, provisioner=DRIVER, **fields):
    return storage(
        "StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer", **fields
    )


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def using(name, *claims, **spec):
    return pod(name, volumes=mounts(*claims), **spec)


def claim(name, class_name="", size="1Gi", mode="ReadWriteOnce", annotations=None, namespace=None, **spec):
    spec |= {
        "storageClassName": class_name,
        "accessModes": [mode],
        "resources": {"requests": {"storage": size}},
    }
    return manifest(
        "v1", "PersistentVolumeClaim", name, namespace=namespace, annotations=annotations, spec=spec
    )


def volume(name, zones=(), labels=None, **fields):
    """A field that is None is left out."""
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/unused"}}
    if zones:
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": list(zones)}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    spec = {key: value for key, value in (spec | fields).items() if value is not None}
    return manifest("v1", "PersistentVolume", name, labels=labels, spec=spec)
