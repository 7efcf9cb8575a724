"""What the commands read from a live cluster. They only get, list and watch."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from pumice.cluster.client import ApiError, Client, path_of
from pumice.cluster.credentials import Login
from pumice.cluster.last_good import LastGood, digest_of
from pumice.cluster.owners import DEEPEST_OWNER, Owners, no_permission
from pumice.cluster.reading import describe, read_objects
from pumice.cluster.watching import Update, Watcher
from pumice.errors import InputError
from pumice.inspect.deployments import ConfAddress, find_deployed, find_running
from pumice.inspect.evictions import EVICTION_EVENTS, tells_of_eviction
from pumice.inspect.scheduler import Scheduler
from pumice.manifests.fields import dig, merged
from pumice.manifests.kinds import CONFIG_MAP, DEPLOYMENT, EVENT, NODE, POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import QUEUE_NAME
from pumice.manifests.meta import api_group_of, controller_of, labels_of, spec_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.programs import PUMICE
from pumice.manifests.store import Store
from pumice.manifests.tolerations import NOT_READY_TAINTS

_Read = TypeVar("_Read")
_OWN_PODS = ("DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet")
_VOLCANO_DEFAULT = ConfAddress("volcano-system", "volcano-scheduler-configmap")


class Reader:
    """Lists and watches a live cluster. What cannot be read but is not needed becomes one of `warnings`."""

    def __init__(self, kubeconfig: str | None, context: str | None, warnings: list[str]) -> None:
        credentials = Login(kubeconfig, context).load()
        self._login = Login(kubeconfig, context, loaded=credentials)
        self._warnings = warnings
        self.server, self.namespace = credentials.server, credentials.namespace
        self.served: list[Kind] = []
        self._deployments = self._list([DEPLOYMENT])

    def objects(self, kinds: Sequence[Kind], if_allowed: Iterable[Kind] = ()) -> list[Object]:
        """Every object of these kinds, the oldest first, and the events that tell of evictions."""
        objects = [*self._deployments, *self._list(kind for kind in kinds if kind is not DEPLOYMENT)]
        for kind in (kind for kind in if_allowed if kind not in kinds):
            try:
                objects += self._list([kind])
            except InputError as error:
                self._warnings.append(str(error))
        if WORKLOAD in self.served:
            objects += self._if_allowed("owners", lambda client: self._labelled_owners(client, objects)) or []
        return _for_the_simulator(objects) + (self._if_allowed("events", _eviction_events) or [])

    def states(self) -> list[Object]:
        """The ConfigMap with the lasting states of the running scheduler's plugins, if there is one."""
        running = (each for each in find_deployed(self._deployments) if each.replicas and each.program.name == PUMICE)
        found = (deployed := next(running, None)) and self._config_map(*deployed.states_address())
        return [found] if found else []

    def follow(self, show: Callable[[list[Object]], None], report_problem: Callable[[str], None], pause: float) -> None:
        """Watch the kinds that have been listed, and show all their objects after each change.

        Watches that cannot begin raise InputError. Later, each outage gets one report and is waited out.
        """
        store, has_updates = Store(), asyncio.Event()

        def post(update: Update) -> None:
            update(store)
            has_updates.set()

        async def show_changes(watchers: list[Watcher]) -> None:
            began = in_outage = False
            while await has_updates.wait():
                has_updates.clear()
                if problem := next((each.problem for each in watchers if each.problem), ""):
                    if not began:
                        raise InputError(problem)
                    if not in_outage:
                        report_problem(problem)
                    in_outage = True
                elif all(each.current for each in watchers) and (store.take_changes() or in_outage):
                    began, in_outage = True, False
                    show(_for_the_simulator(obj for kind in self.served for obj in store.all(kind).values()))
                    await asyncio.sleep(pause)

        async def watch() -> None:
            async with Client(self._login) as client:
                watchers = [Watcher(client, kind, post) for kind in self.served]
                await asyncio.gather(show_changes(watchers), *(each.run() for each in watchers))

        asyncio.run(watch())

    def find_scheduler(self, *, with_conf: bool) -> Scheduler:
        """The running scheduler. Its conf is the one that it uses, which is not always the latest."""
        scheduler, address = find_running(self._deployments) or (Scheduler(), _VOLCANO_DEFAULT)
        if not (address and with_conf):
            return scheduler
        source = f"configmap/{address.namespace}/{address.name}"
        data = (self._config_map(address.namespace, address.name) or {}).get("data") or {}
        latest = address.text_in(data)
        stored = LastGood.read(self._config_map(address.namespace, address.last_good) if address.last_good else None)
        why = stored.why_rejected(latest)
        if stored.text is None and why:
            raise InputError(f"the scheduler rejects its conf and has no good one: {why}")
        if stored.text is None or (not why and digest_of(stored.text) == digest_of(latest)):
            return replace(scheduler, conf=latest, conf_source=source) if latest else scheduler
        if not why:
            self._warnings.append(f"the scheduler has not yet accepted {source}; this is from its last good conf")
        source = f"configmap/{address.namespace}/{address.last_good}"
        return replace(scheduler, conf=stored.text, conf_source=source, rejection=why)

    async def _labelled_owners(self, client: Client, objects: list[Object]) -> list[Object]:
        """The metadata of the owners of other kinds that name a queue, and of those that lead to them."""
        owners, listed = Owners(), {(kind.group, kind.name) for kind in self.served}

        def has_other_owner(obj: Object) -> bool:
            reference = controller_of(obj)
            return bool(reference and (api_group_of(reference), reference["kind"]) not in listed)

        def leads_to_label(obj: Object | None, depth: int = DEEPEST_OWNER) -> bool:
            if not (obj and depth):
                return False
            above = owners.by_uid.get(dig(controller_of(obj), "uid"))
            return QUEUE_NAME in labels_of(obj) or leads_to_label(above, depth - 1)

        dependents = [obj for obj in objects if (is_live(obj) if obj["kind"] == POD.name else obj["kind"] in _OWN_PODS)]
        for _ in range(DEEPEST_OWNER):
            await owners.read(client, filter(has_other_owner, dependents))
            dependents = list(filter(None, owners.by_uid.values()))
        self._warnings += map(no_permission, owners.forbidden)
        return list(filter(leads_to_label, dependents))

    def _config_map(self, namespace: str, name: str) -> Object | None:
        path = path_of(CONFIG_MAP, "v1", namespace, name)
        return self._if_allowed(f"configmap/{namespace}/{name}", lambda client: client.get(path))

    def _list(self, kinds: Iterable[Kind]) -> list[Object]:
        lists = read_objects(kinds, self._login)
        self.served += lists
        return [obj for objects in lists.values() for obj in objects]

    def _if_allowed(self, what: str, read: Callable[[Client], Awaitable[_Read]]) -> _Read | None:
        """Read something that an answer can do without. A failure other than 404 becomes a warning."""

        async def connected() -> _Read:
            async with Client(self._login) as client:
                return await read(client)

        try:
            return asyncio.run(connected())
        except ApiError as error:
            if error.status != 404:
                self._warnings.append(describe(error, self.server, what))
            return None


def _for_the_simulator(objects: Iterable[Object]) -> list[Object]:
    """The oldest first, as they came."""
    return sorted(map(_without_defaults, objects), key=lambda obj: obj["metadata"].get("creationTimestamp", ""))


def _without_defaults(obj: Object) -> Object:
    """The simulator takes a Node that does not say otherwise to be Ready and to hold 110 pods. A real one does not."""
    if obj["kind"] != NODE.name:
        return obj
    tainted = any(taint["key"] == NOT_READY_TAINTS["False"] for taint in spec_of(obj).get("taints") or ())
    conditions = [{"type": "Ready", "status": str(not tainted)}]
    return merged({"status": {"allocatable": {"pods": "0"}, "conditions": conditions}}, obj)


async def _eviction_events(client: Client) -> list[Object]:
    lists = [await client.list_all(path_of(EVENT, "v1"), {"fieldSelector": each}) for each in EVICTION_EVENTS]
    found = (event for events, _ in lists for event in events if tells_of_eviction(event))
    return [{"apiVersion": "v1", "kind": EVENT.name, **event} for event in found]
