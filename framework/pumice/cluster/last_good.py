"""The format of the ConfigMap in which the scheduler keeps its last good conf, and why it rejects the latest one.

A scheduler that starts on a bad conf falls back on it, and the commands answer from it.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple, Self

from pumice.errors import InputError
from pumice.manifests.kinds import CONFIG_MAP, Object
from pumice.manifests.meta import annotations_of

VERSION_KEY = "pumice.dev/last-good-version"
VERSION = "1"
_MESSAGE_LENGTH = 4096


class Rejection(NamedTuple):
    """Which conf the scheduler cannot load, and why."""

    digest: str
    why: str

    @classmethod
    def of(cls, text: str, error: Exception) -> Self:
        return cls(digest_of(text), str(error)[:_MESSAGE_LENGTH] or type(error).__name__)


class LastGood(NamedTuple):
    """What the ConfigMap holds."""

    text: str | None = None
    """None if no conf has been good yet."""
    rejection: Rejection | None = None

    @classmethod
    def read(cls, config_map: Object | None) -> Self:
        """Empty if the scheduler has not written to the ConfigMap. Raises InputError for a later format."""
        if not config_map or (version := annotations_of(config_map).get(VERSION_KEY)) is None:
            return cls()
        if version != VERSION:
            source = "configmap/{namespace}/{name}".format_map(config_map["metadata"])
            raise InputError(f"{source} holds the last good conf in version {version[:20]}; upgrade Pumice")
        data = config_map.get("data") or {}
        rejection = Rejection(data.get("rejected-sha256", ""), data.get("rejected-because", ""))
        return cls(data.get("scheduler.conf"), rejection if rejection.digest else None)

    def why_rejected(self, text: str) -> str:
        """Empty unless this is the conf that the scheduler rejects."""
        return self.rejection.why if self.rejection and self.rejection.digest == digest_of(text) else ""

    def as_config_map(self, namespace: str, name: str) -> Object:
        data = {} if self.text is None else {"scheduler.conf": self.text}
        if self.rejection:
            data |= {"rejected-sha256": self.rejection.digest, "rejected-because": self.rejection.why}
        metadata = {"namespace": namespace, "name": name, "annotations": {VERSION_KEY: VERSION}}
        return {"apiVersion": "v1", "kind": CONFIG_MAP.name, "metadata": metadata, "data": data}


def last_good_name(name: str) -> str:
    """The ConfigMap's name, from that of the conf's ConfigMap, or for a conf file from the first scheduler name."""
    return f"{name}-last-good"


def conf_in(data: Mapping[str, str]) -> str:
    """The text of a ConfigMap's one `*.conf` key; empty if it has none or several."""
    texts = [text for key, text in data.items() if key.endswith(".conf")]
    return texts[0] if len(texts) == 1 else ""


def digest_of(text: str) -> str:
    """The same for a ConfigMap's text and for the mounted file, which loses its BOM and its CRs when it is read."""
    return hashlib.sha256("\n".join(text.removeprefix("\ufeff").splitlines()).encode()).hexdigest()
