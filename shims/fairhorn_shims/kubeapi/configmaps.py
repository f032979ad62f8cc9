"""YuniKorn's two ConfigMaps, which hold the queues and the settings."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Mapping

import msgspec

from .client import ApiClient
from .informer import Informer
from .objects import KubeObject
from .resources import CONFIG_MAPS

NAMES = ("yunikorn-defaults", "yunikorn-configs")
"""Each overrides the one before it, a whole key at a time."""
TRUE, FALSE = ("true", "t", "1"), ("false", "f", "0")

_LARGEST_UNZIPPED = 16 * 2**20


class ConfigMap(KubeObject):
    data: dict[str, str] = msgspec.field(default_factory=dict)
    binary_data: dict[str, bytes] = msgspec.field(default_factory=dict)


def informers(api: ApiClient, namespace: str, changed: Callable[[], None]) -> list[Informer[ConfigMap]]:
    """One for each name, in order, so that RBAC need grant no other ConfigMap."""
    return [
        Informer(
            api,
            CONFIG_MAPS,
            ConfigMap,
            lambda *_: changed(),
            namespace=namespace,
            field_selector=f"metadata.name={name}",
        )
        for name in NAMES
    ]


def merge(config_maps: Iterable[ConfigMap]) -> dict[str, str]:
    """Raises ValueError if a `.gz` key does not hold gzipped text."""
    values: dict[str, str] = {}
    for config_map in config_maps:
        values |= config_map.data
        for key, packed in config_map.binary_data.items():
            if key.endswith(".gz"):
                values[key.removesuffix(".gz")] = _unzip(key, packed)
    return values


def queues_key(values: Mapping[str, str]) -> str:
    return f"{values.get('service.policyGroup') or 'queues'}.yaml"


def misplaced_queues(values: Mapping[str, str]) -> str:
    """A complaint if the key for the queues is missing and another could be meant. Empty if all is well."""
    key = queues_key(values)
    others = sorted(each for each in values if each.lower().endswith((".yaml", ".yml")))
    return f"there is no key {key}, only {', '.join(others)}" if others and key not in values else ""


def switch(text: str, *, default: bool) -> bool:
    """A setting that is on or off, in the spellings that YuniKorn takes."""
    text = text.strip().lower()
    return text in TRUE or (default and text not in FALSE)


def _unzip(key: str, packed: bytes) -> str:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(_LARGEST_UNZIPPED + 1)
        if len(data) > _LARGEST_UNZIPPED:
            raise ValueError(f"it unpacks to more than {_LARGEST_UNZIPPED // 2**20} MiB")
        return data.decode("utf-8-sig")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ValueError(f"{key} is not gzipped text: {error}") from error
