"""The keys of the ConfigMaps in a file, merged as the shim would merge them in a cluster."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import yaml

from fairhorn_scheduler.config import ConfigError, Problem
from fairhorn_shims.kubeapi import ObjectMeta, Struct, configmaps


class _Manifest(Struct):
    kind: str
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)
    data: dict[str, str] = msgspec.field(default_factory=dict)
    binary_data: dict[str, str] = msgspec.field(default_factory=dict)
    items: tuple[Any, ...] = ()


def config_map_values(text: str) -> dict[str, str]:
    """Of YuniKorn's two, or else of the file's only one. Empty if there is none. Raises ConfigError."""
    try:
        documents = list(_manifests(yaml.load_all(text, yaml.BaseLoader)))
    except (yaml.YAMLError, RecursionError):
        return {}  # `load_config` says what is wrong with it
    listed = (item for each in documents[:1] for item in _manifests(each.items))
    found = [each for each in (*documents, *listed) if each.kind == "ConfigMap"]
    named = {name: each for name in configmaps.NAMES for each in found if each.metadata.get("name") == name}
    try:
        return configmaps.merge(map(_decoded, named.values() or (found if len(found) == 1 else ())))
    except ValueError as error:
        raise ConfigError([Problem(0, f"binaryData: {error}")]) from None


def _manifests(documents: Iterable[Any]) -> Iterator[_Manifest]:
    for document in documents:
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(document, _Manifest)


def _decoded(manifest: _Manifest) -> configmaps.ConfigMap:
    packed = {key: base64.b64decode(value) for key, value in manifest.binary_data.items()}
    return configmaps.ConfigMap(ObjectMeta(), data=manifest.data, binary_data=packed)
