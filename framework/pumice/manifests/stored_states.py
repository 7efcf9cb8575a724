"""The ConfigMap that holds the plugins' lasting states, each as one entry of its `data`."""

from collections.abc import Mapping

from pumice.errors import InputError
from pumice.manifests.kinds import CONFIG_MAP, Object
from pumice.manifests.meta import annotations_of, key_of, typed

VERSION_KEY = "pumice.dev/state-version"
VERSION = "1"


def states_name(name: str) -> str:
    """The ConfigMap's name, from that of the conf's ConfigMap, or for a conf file from the first scheduler name."""
    return f"{name}-state"


def holds_states(obj: Object) -> bool:
    return obj["kind"] == CONFIG_MAP.name and VERSION_KEY in annotations_of(obj)


def read_states(config_map: Object) -> dict[str, str]:
    """The text of each state, by its key. Raises InputError for a later format."""
    if (version := annotations_of(config_map).get(VERSION_KEY, VERSION)) != VERSION:
        raise InputError(f"configmap/{key_of(config_map)} holds states in version {version!s:.20}; upgrade Pumice")
    return data_of(config_map)


def data_of(config_map: Object) -> dict[str, str]:
    """Raises InputError for `data` that an API server would refuse, as a file may have it."""
    return typed(config_map.get("data") or {}, dict[str, str], "data")


def states_config_map(namespace: str, name: str, texts: Mapping[str, str]) -> Object:
    metadata = {"namespace": namespace, "name": name, "annotations": {VERSION_KEY: VERSION}}
    return {"apiVersion": "v1", "kind": CONFIG_MAP.name, "metadata": metadata, "data": dict(texts)}
