"""Fills in what the chart cannot know: the certificates, the `caBundle`, and the kinds of job that plugins add.

Every replica does this, since none is ready without a certificate. Each write of a certificate or a rule names the
version that it read, so one replica wins and the others use what it wrote. A missing Secret has no version, so it is
first created empty. Rules are only added, so replicas of two releases do not undo each other.
"""

import asyncio
import base64
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from pumice.cluster.certificates import KeyPair
from pumice.cluster.client import ApiError, Client, path_of
from pumice.cluster.settings import WebhookSettings
from pumice.cluster.watching import Watcher
from pumice.cluster.webhooks.key_ring import KeyRing
from pumice.errors import InputError
from pumice.manifests.fields import merged
from pumice.manifests.kinds import SECRET, Kind, Object
from pumice.webhooks.rules import Webhooks

_log = logging.getLogger(__name__)
_GROUP = "admissionregistration.k8s.io"
_MUTATING = Kind(_GROUP, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", namespaced=False)
_VALIDATING = Kind(_GROUP, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", namespaced=False)
_FOR_OPERATORS = "operators."
"""How the names of the webhooks begin whose rules the chart leaves to Pumice."""
_APPLY = "application/apply-patch+yaml"
_LOOK_SECONDS, _RETRY_SECONDS = 3600.0, 2.0


class Registration:
    """Keeps the webhooks' Secret and their two configurations up to date."""

    def __init__(self, client: Client, settings: WebhookSettings, webhooks: Callable[[], Webhooks]) -> None:
        self.is_due = asyncio.Event()
        self.is_done = asyncio.Event()
        """The configurations have been brought up to date once."""
        self._client, self._settings, self._webhooks = client, settings, webhooks
        self._ring: KeyRing | None = None

    def key_pair(self) -> KeyPair:
        """The certificate to serve."""
        if folder := self._settings.cert_dir:
            return KeyPair.read(folder / "tls.crt", folder / "tls.key")
        assert self._ring
        return self._ring.current

    async def run(self) -> None:
        settings, problem = self._settings, ""
        watched = [(kind, "", settings.configuration) for kind in (_MUTATING, _VALIDATING)]
        watched += [] if settings.cert_dir else [(SECRET, settings.namespace, settings.service)]
        async with asyncio.TaskGroup() as tasks:
            for kind, namespace, name in watched:
                tasks.create_task(Watcher(self._client, kind, lambda _: self.is_due.set(), namespace, name).run())
            while True:
                self.is_due.clear()
                pause = _RETRY_SECONDS
                try:
                    await self._update()
                    pause, problem = _LOOK_SECONDS, ""
                    self.is_done.set()
                except (ApiError, InputError) as error:
                    if getattr(error, "status", 0) != 409 and problem != (problem := str(error)):
                        _log.error("cannot register the webhooks", extra={"fields": {"why": problem}})
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.is_due.wait(), pause)

    async def _update(self) -> None:
        # They are read before the Secret, so that a write from an older Secret fails.
        paths = {
            kind: path_of(kind, kind.api_version(), "", self._settings.configuration)
            for kind in (_MUTATING, _VALIDATING)
        }
        configurations = {kind: await self._get(path) for kind, path in paths.items()}
        ring = None if self._settings.cert_dir else await self._stored_ring()
        for kind, found in configurations.items():
            hooks = (found or {}).get("webhooks") or []
            wanted = [self._completed(hook, ring, mutates=kind is _MUTATING) for hook in hooks]
            if found and wanted != hooks:
                changes = {"metadata": {"resourceVersion": found["metadata"]["resourceVersion"]}, "webhooks": wanted}
                await self._client.send("PATCH", paths[kind], changes, "application/merge-patch+json")
        self._ring = ring

    def _completed(self, hook: Object, ring: KeyRing | None, *, mutates: bool) -> Object:
        if ring:
            hook = merged(hook, {"clientConfig": {"caBundle": _encoded(ring.bundle)}})
        if hook["name"].startswith(_FOR_OPERATORS):
            present = hook.get("rules") or []
            rules = (_rule(*each) for each in self._webhooks().operators_kinds(mutates=mutates).items())
            if missing := [rule for rule in rules if rule not in present]:
                hook = hook | {"rules": present + missing}
        return hook

    async def _stored_ring(self) -> KeyRing:
        namespace, name = self._settings.namespace, self._settings.service
        path = path_of(SECRET, "v1", namespace, name)
        empty: Object = {"apiVersion": "v1", "kind": SECRET.name, "metadata": {"name": name}}
        if not (secret := await self._get(path)):
            # An apply, since a role can limit that, unlike a POST, to creating this one Secret. Under a manager of
            # its own, it leaves alone what another replica has stored meanwhile.
            await self._client.send("PATCH", f"{path}?fieldManager=pumice-create", empty, _APPLY)
            secret = await self._client.get(path)
        data = {key: base64.b64decode(text or "") for key, text in (secret.get("data") or {}).items()}
        try:
            ring = KeyRing.renewed(data, f"{name}.{namespace}.svc", datetime.now(UTC))
        except InputError as error:
            raise InputError(f"secret/{namespace}/{name}: {error}") from None
        if any(data.get(key, b"") != value for key, value in ring.data.items()):
            meta = {"resourceVersion": secret["metadata"]["resourceVersion"]}
            encoded = {key: _encoded(value) for key, value in ring.data.items()}
            body = merged(empty, {"metadata": meta, "data": encoded})
            await self._client.send("PATCH", f"{path}?fieldManager=pumice&force=true", body, _APPLY)
            _log.info("stored new certificates for the webhooks")
        return ring

    async def _get(self, path: str) -> Object | None:
        try:
            return await self._client.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


def _rule(kind: Kind, operations: Sequence[str]) -> Object:
    return {
        "apiGroups": [kind.group],
        "apiVersions": list(kind.versions),
        "resources": [kind.plural],
        "operations": list(operations),
        "scope": "Namespaced",
    }


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
