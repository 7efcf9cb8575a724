"""A simulated cluster that a test builds in a few lines."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from pumice.documents import parse
from pumice.engine import Step, StoryEntry
from pumice.errors import did_you_mean
from pumice.hooks.conf import Conf
from pumice.manifests.kinds import NODE, POD, Object
from pumice.manifests.meta import key_of
from pumice.manifests.pods import held_request
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.resources import total_of
from pumice.model.values import format_time, parse_duration, parse_resources, parse_time
from pumice.simulator import Manifest, Simulation
from pumice.simulator.inputs import objects_in
from pumice.simulator.plugin_data import feed_config_map
from pumice.simulator.validation import check_labels
from pumice.testing import objects
from pumice.testing.checker import Checker
from pumice.testing.confs import Part, Plugins, make_conf
from pumice.testing.objects import GROUP_NAME, Amounts
from pumice.testing.run import Run

Quantity = int | float | str
Time = float | str
"""Seconds, or a duration such as "1h30m"."""

_MOST_ROUNDS = 50


class JobOptions(TypedDict, total=False):
    """What `submit` and `running` take. Amounts are those of each pod; a job that names none asks for one CPU."""

    pods: int
    min_member: int
    """All of `pods` by default."""
    cpu: Quantity
    memory: Quantity
    gpu: Quantity
    resources: Amounts
    queue: str
    priority: int
    age: Time
    """How long ago it was created and, if it runs, started."""
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    """Both go on the PodGroup and on each pod."""
    spec: Object
    """More fields for each pod's spec, such as `nodeSelector`."""
    container: Object
    """More fields for each pod's container, such as `ports`."""
    group: Object
    """More fields for the PodGroup's spec, such as `minResources`."""


class Cluster:
    """A simulated cluster with the real scheduler, whose every cycle is checked against the promises.

    Methods that build return the cluster, so that they chain. Nothing is scheduled before `settle`.
    """

    def __init__(self) -> None:
        self.simulation = Simulation(Conf(actions=(), plugins=()))
        self.simulation.on_step.append(self._observe)
        self.checker = Checker.watching(self.simulation)
        """This and `simulation` are for Pumice's own tests, and may change in any release."""
        self._conf: Conf | None = None
        self._run = Run()
        self._pods: dict[str, dict[str, Object]] = {}
        """For each job that was built here, what replaces each of its pods after an eviction."""

    @property
    def now(self) -> float:
        """The simulated time in seconds since 1970, which plugins read as `session.now`."""
        return self.simulation.now

    def node(
        self,
        name: str,
        *,
        cpu: Quantity = 64,
        memory: Quantity = "256Gi",
        gpu: Quantity = 0,
        resources: Amounts | None = None,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        **spec: Any,
    ) -> Self:
        """Add or replace a node. Other keywords, such as `taints`, are fields of its spec."""
        allocatable = {"cpu": cpu, "memory": memory, **({"gpu": gpu} if gpu else {}), **(resources or {})}
        return self.apply(objects.node(name, allocatable, {"labels": labels, "annotations": annotations}, **spec))

    def queue(
        self,
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        **spec: Any,
    ) -> Self:
        """Add or replace a Volcano Queue: `parent`, `weight`, and amounts for `deserved`, `guarantee`, `capability`."""
        return self.apply(objects.queue(name, {"labels": labels, "annotations": annotations}, **spec))

    def submit(self, name: str, **options: Unpack[JobOptions]) -> Self:
        """Add a PodGroup and its waiting pods, NAME-0, NAME-1 and so on. An evicted pod comes back to wait again."""
        return self.apply(*self._job(name, options))

    def running(self, name: str, *, on: str | Sequence[str] = (), **options: Unpack[JobOptions]) -> Self:
        """Add a job that runs already. Its pods take the nodes `on` in turn, or else the first that have room."""
        group, *pods = self._job(name, options)
        self.apply(group | {"status": {"phase": "Running"}})
        names = [on] if isinstance(on, str) else list(on)
        for index, pod in enumerate(pods):
            node = names[index % len(names)] if names else self._first_with_room(pod)
            since = pod["metadata"]["creationTimestamp"]
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": since}
            status = {"phase": "Running", "startTime": since, "conditions": [scheduled]}
            self.apply(pod | {"spec": pod["spec"] | {"nodeName": node}, "status": status})
        return self

    def apply(self, *manifests: Object | str) -> Self:
        """Apply any objects, each a dict, a `List` or YAML text, as `pumice simulate` does."""
        for batch in [_checked_objects(given) for given in manifests]:
            self.simulation.apply(batch)
        return self

    def delete(self, what: str | Object, kind: str = "PodGroup") -> Self:
        """Delete a job that was built here with its pods, or any object, given whole or by name and kind."""
        if not isinstance(what, str):
            return self.apply(*(objects.deletion(manifest.obj) for manifest in objects_in(what)))
        pods = self._pods.pop(_key(what), {}) if kind == "PodGroup" else {}
        found = [self.get(what, kind), *(self.simulation.api.get(POD, key) for key in pods)]
        return self.apply(*(objects.deletion(obj) for obj in found if obj))

    def get(self, name: str, kind: str) -> Object:
        """An object of any kind, a plugin's own too, as the API holds it."""
        api = self.simulation.api
        for served in api.kinds_named(kind):
            if obj := api.get(served, _key(name) if served.namespaced else name):
                return obj
        raise KeyError(f"there is no {kind} named {name!r}")

    def job(self, name: str) -> Job:
        """The scheduler's own view of a PodGroup, as plugins get it."""
        return self.simulation.view.jobs[_key(name)]

    def cannot_evict(self, name: str) -> dict[str, Reason]:
        """Why `preempt` and `reclaim` evict nobody for a waiting job, by the action's name."""
        return dict(self.simulation.engine.view.refusals(self.job(name)).evictions)

    def story(self, name: str) -> list[StoryEntry]:
        """What was last decided about a job and why it waited, the oldest first. Jobs are named as in `Run`."""
        if not self.simulation.model_jobs(key := _key(name)):
            raise KeyError(f"the scheduler knows no job named {name!r}")
        return [
            entry._replace(claimant=entry.claimant and entry.claimant.removeprefix("default/"))
            for entry in self.simulation.story(key)
        ]

    def feed(self, name: str, value: object) -> Self:
        """Have the feed "PLUGIN.NAME" answer with this value from now on. With None it dies, and goes stale."""
        return self.apply(feed_config_map(name, value))

    def restart(self) -> Self:
        """Replace the scheduler with a new one, which knows only what is in the API and the plugins' saved states."""
        self.simulation.restart()
        return self

    def settle(
        self,
        plugins: Plugins | None = None,
        *,
        actions: str | Sequence[Part] | None = None,
        conf: str | Conf | None = None,
        wait: Time = 0,
        allow_failures: bool = False,
    ) -> Run:
        """Run cycles until nothing moves. The clock goes on only by `wait`, and for pods that take time to go.

        Without `plugins`, `actions` or `conf`, the last conf stays, with its plugins' state; the first is the default
        one. The test fails on a broken promise, endless moves, or a plugin's failure without `allow_failures`.
        """
        __tracebackhide__ = True
        if self._conf is None or (plugins, actions, conf) != (None, None, None):
            self._conf = make_conf(plugins, actions, conf)
            self.simulation.reconfigure(self._conf)
        self._run = run = Run()
        until = self.now + _seconds(wait)
        self._come_to_rest(self.now)
        if wait:
            self._come_to_rest(until)
        for failure in run.failures:
            message = f"plugin {failure.plugin} failed in {failure.hook}: {failure.message}"
            if not allow_failures and failure.hook != "write":  # The API server may refuse a right plugin's write.
                raise AssertionError(message)
            logging.getLogger("pumice").error("%s", message)
        self.checker.at_rest()
        return run

    def close(self) -> None:
        """Let the plugins release what they hold."""
        self.simulation.reconfigure(Conf(actions=(), plugins=()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _observe(self, step: Step) -> None:
        self._run.events += step.events
        self._run.records += step.records

    def _come_to_rest(self, until: float) -> None:
        __tracebackhide__ = True
        simulation, run = self.simulation, self._run
        for _ in range(_MOST_ROUNDS):
            result = simulation.settle(until=max(until, simulation.now))
            jobs = {key.removeprefix("default/"): job for key, job in result.jobs.items()}
            run.lost |= {name: run.lost.get(name, 0) + job.evicted for name, job in jobs.items() if job.evicted}
            if not result.settled:
                break
            pods = simulation.api.all(POD)
            goes_at = (parse_time(pod["metadata"].get("deletionTimestamp")) for pod in pods.values())
            until = min((time for time in goes_at if time > simulation.now), default=0.0)
            evicted = [pod for job in self._pods.values() for key, pod in job.items() if key not in pods]
            self.apply(*evicted)
            if not evicted and not until:
                run.pods = {name: job.running for name, job in jobs.items()}
                run.pending = {name: job.pending for name, job in jobs.items()}
                run.nodes = {name: dict(job.nodes) for name, job in jobs.items()}
                run.flavors = {name: job.flavors for name, job in jobs.items() if job.flavors}
                run.admitted = {name for name, job in jobs.items() if job.admitted}
                run.waiting = {name for name, job in jobs.items() if job.pending or job.state == "Waiting"}
                run.reasons = {name: job.reason for name, job in jobs.items() if job.reason}
                return
        raise AssertionError(f"the cluster does not come to rest; pods evicted so far: {run.lost}")

    def _job(self, name: str, options: JobOptions) -> list[Object]:
        if unknown := sorted(options.keys() - JobOptions.__optional_keys__):
            raise TypeError(
                f"a job has no option {unknown[0]!r}{did_you_mean(unknown[0], JobOptions.__optional_keys__)}"
            )
        given: dict[str, Any] = dict(options)
        key, count = _key(name), options.get("pods", 1)
        request = {name: given[name] for name in ("cpu", "memory", "gpu") if name in given} | given.get("resources", {})
        class_name = None
        if "priority" in options:
            self.apply(priority_class := objects.priority_class(options["priority"]))
            class_name = priority_class["metadata"]["name"]
        metadata = {"labels": dict(options.get("labels", {})), "annotations": dict(options.get("annotations", {}))}
        created = {"creationTimestamp": format_time(self.now - _seconds(options.get("age", 0)))}
        group_spec = {
            "minMember": options.get("min_member", count),
            "queue": options.get("queue", "default"),
            "priorityClassName": class_name,
        }
        group = objects.pod_group(key, metadata | created, **group_spec | options.get("group", {}))
        check_labels(Manifest(group))  # before the job's pods are remembered
        metadata["annotations"] = metadata["annotations"] | {GROUP_NAME: group["metadata"]["name"]}
        spec = {"schedulerName": "pumice", "priorityClassName": class_name, "terminationGracePeriodSeconds": 0}
        spec |= options.get("spec", {})
        pods = [
            objects.pod(f"{key}-{index}", request or {"cpu": 1}, metadata, options.get("container"), **spec)
            for index in range(count)
        ]
        self._pods[key] = {key_of(pod): pod for pod in pods}
        return [group, *(pod | {"metadata": pod["metadata"] | created} for pod in pods)]

    def _first_with_room(self, pod: Object) -> str:
        api = self.simulation.api
        for name, node in api.all(NODE).items():
            neighbours = (other for other in api.all(POD).values() if other["spec"].get("nodeName") == name)
            wanted = total_of(held_request(each) for each in (pod, *neighbours))
            allocatable = parse_resources(node["status"]["allocatable"])
            if all(amount <= allocatable.get(resource, 0) for resource, amount in wanted.items()):
                return name
        raise ValueError(f"no node has room for the running pod {key_of(pod)}; add the nodes first")


def _checked_objects(given: Object | str) -> list[Object]:
    if isinstance(given, str):
        manifests = [manifest for document in parse(given, "yaml") for manifest in objects_in(document.value, document)]
    else:
        manifests = list(objects_in(given))
    for manifest in manifests:
        check_labels(manifest)
    return [manifest.obj for manifest in manifests]


def _key(name: str) -> str:
    return name if "/" in name else f"default/{name}"


def _seconds(time: Time) -> float:
    return parse_duration(time) if isinstance(time, str) else time
