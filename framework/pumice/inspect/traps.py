"""Errors in a conf and its queues, and settings that do not do what they seem to."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct, to_builtins

from pumice.errors import did_you_mean
from pumice.hooks.conf import Conf, Entry
from pumice.inspect.world import Present
from pumice.manifests.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, QUEUE
from pumice.manifests.meta import spec_of
from pumice.model.job import Job
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.resources import Resources, describe, total_of


class Finding(Struct, frozen=True):
    severity: Literal["error", "warning"]
    code: str
    subject: str
    message: str


def check_conf(conf: Conf) -> Iterator[Finding]:
    def trap(code: str, message: str) -> Finding:
        return Finding("warning", code, "conf", message)

    for warning in conf.warnings:
        yield trap("NoEffect", warning)
    actions = {entry.name.removeprefix("gang") for entry in conf.actions}
    if "allocate" not in actions:
        yield Finding(
            "error", "NoAllocate", "conf", "without the action allocate, no pod that requests anything starts"
        )
    if "reclaim" in actions and not _granters(conf, "enableReclaimable", "capacity", "proportion", "drf"):
        yield trap("ReclaimIdle", "reclaim evicts nothing: add capacity or proportion, with enableReclaimable on")
    if "preempt" in actions and not _granters(conf, "enablePreemptable", "priority", "drf"):
        yield trap("PreemptIdle", "preempt evicts nothing: add priority or drf, with enablePreemptable on")
    if _plugin(conf, "capacity") and _plugin(conf, "proportion"):
        yield trap("TwoQuotaPlugins", "capacity and proportion both limit queues, each by its own shares; keep one")
    if _plugin(conf, "overcommit") and "enqueue" not in actions:
        yield trap("NoEffect", "overcommit has no effect without the action enqueue")
    for name, loss in (("gang", "minMember is not kept"), ("predicates", "taints, selectors and affinity are ignored")):
        if not _plugin(conf, name):
            yield trap("PluginMissing", f"without the plugin {name}, {loss}; add it")


def check_cluster(present: Present) -> Iterator[Finding]:
    present.decided()
    yield from _volcano_queues(present)
    yield from _kueue_queues(present)
    for key, jobs in present.model_jobs.items():
        job = next((job for job in jobs if job.reason and _can_never_start(job)), None)
        if job and job.reason and present.jobs[key].reason:
            subject = f"{present.jobs[key].kind} {key}"
            yield Finding("error", "NeverFits", subject, f"it could not start even if nothing else ran: {job.reason}")
    if not present.settled:
        yield Finding("error", "Unsettled", "cluster", "the scheduler does not come to rest on this input")


def _can_never_start(job: Job) -> bool:
    lasting = ("QueueNotFound", "QueueInvalid", "Misconfigured")
    return bool(
        job.problem or job.verdict.hopeless or (job.reason and (job.reason.permanent or job.reason.code in lasting))
    )


def _plugin(conf: Conf, name: str) -> Entry | None:
    return next((entry for entry in conf.plugins if entry.name == name), None)


def _has_hierarchy(entry: Entry | None) -> bool:
    return entry is not None and bool(to_builtins(entry.args or {}, enc_hook=str).get("enableHierarchy"))


def _granters(conf: Conf, flag: str, *names: str) -> list[Entry]:
    """The plugins that could name a victim. One that is not built in is taken to."""
    own = (entry for entry in conf.plugins if not entry.cls.__module__.startswith("pumice_plugins."))
    built_in = (entry for entry in conf.plugins if entry.name in names)
    flat_drf = (
        _plugin(conf, "drf") if flag == "enableReclaimable" and not _has_hierarchy(_plugin(conf, "drf")) else None
    )
    return [entry for entry in (*own, *built_in) if flag not in entry.disabled and entry is not flat_drf]


def _beyond(amounts: Resources, limits: Resources) -> tuple[str, str] | None:
    """The amounts that exceed their limit, and those limits, in words."""
    over = [name for name, amount in amounts.items() if amount > limits.get(name, amount)]
    return (
        (describe({name: amounts[name] for name in over}), describe({name: limits[name] for name in over}))
        if over
        else None
    )


def _volcano_queues(present: Present) -> Iterator[Finding]:
    simulation = present.simulation
    conf, cluster = simulation.conf, simulation.engine.cluster
    queues = [queue for queue in cluster.queues.values() if queue.exists and queue is not cluster.root]
    capacity, proportion = _plugin(conf, "capacity"), _plugin(conf, "proportion")
    reclaims = any(entry.name.endswith("reclaim") for entry in conf.actions)
    if cluster.nodes.total:
        tops = cluster.root.children if _has_hierarchy(capacity) else queues
        for field, severity in (("guarantee", "error"), ("deserved", "warning")):
            promised = total_of(getattr(queue, field) for queue in tops)
            if over := _beyond(promised, dict.fromkeys(promised, 0) | dict(cluster.nodes.total)):
                message = f"`{field}` adds up to {over[0]} over the queues, but the nodes have {over[1]}"
                yield Finding(severity, "BeyondCluster", "queues", message)  # type: ignore[arg-type]
    for queue in queues:
        subject = f"{QUEUE.name} {queue.name}"
        if queue.problem:
            yield Finding("error", "InvalidQueue", subject, queue.problem)
        for code, message in _contradictions(queue):
            yield Finding("warning", code, subject, message)
        used = bool(queue.jobs or queue.children) or queue.name != simulation.options.default_queue
        if (
            capacity
            and not proportion
            and reclaims
            and used
            and len(queues) > 1
            and not (queue.deserved or queue.guarantee)
        ):
            message = "it has no `deserved`, so it never reclaims, and all that it runs may be reclaimed"
            yield Finding("warning", "NoDeserved", subject, message)
        if queue.deserved and not capacity:
            yield Finding("warning", "NoEffect", subject, "`deserved` has no effect without the plugin capacity")
        elif queue.deserved and not reclaims:
            yield Finding(
                "warning",
                "NoReclaim",
                subject,
                "without the action reclaim, its `deserved` does not come back once lent",
            )
        if queue.weight != 1 and not proportion:
            yield Finding("warning", "NoEffect", subject, "`weight` has no effect without the plugin proportion")
        if queue.children and not _has_hierarchy(capacity):
            yield Finding(
                "warning", "NoEffect", subject, "it does not limit its children without capacity's enableHierarchy"
            )


def _contradictions(queue: Queue) -> Iterator[tuple[str, str]]:
    for small, large in (("guarantee", "deserved"), ("guarantee", "capability"), ("deserved", "capability")):
        if over := _beyond(getattr(queue, small), getattr(queue, large)):
            yield "BeyondOwnLimit", f"its `{small}` of {over[0]} is more than its `{large}` of {over[1]}"
    for field in ("guarantee", "deserved"):
        if over := _beyond(total_of(getattr(child, field) for child in queue.children), getattr(queue, field)):
            yield "BeyondParent", f"its children's `{field}` adds up to {over[0]}, but its own is {over[1]}"
    for child in queue.children:
        if over := _beyond(child.capability, queue.capability):
            yield "BeyondParent", f"its child {child.name} has a `capability` of {over[0]}, but its own is {over[1]}"


def _kueue_queues(present: Present) -> Iterator[Finding]:
    simulation = present.simulation
    cluster, conf = simulation.engine.cluster, simulation.conf
    queues = [queue for queue in cluster.ledger.queues.values() if queue.exists]
    if queues and not (_plugin(conf, "capacity") and conf.action_args("enqueue")):
        yield Finding("error", "NoAdmission", "conf", "ClusterQueues need the action enqueue and the plugin capacity")
    for queue in (*queues, *cluster.ledger.cohorts.values()):
        subject = f"{queue.kind} {queue.name}"
        if queue.inactive or queue.problem:
            stopped = queue.policy.stop != "None"
            message = queue.inactive[1] if queue.inactive else queue.problem
            yield Finding("warning" if stopped else "error", "InactiveQueue", subject, message)
        elif queue.kind == CLUSTER_QUEUE.name and queue.policy.namespaces is None:
            yield Finding(
                "error", "NoNamespaces", subject, "without a namespaceSelector it admits nothing; {} admits all"
            )
        lends = any(amount > queue.kept.get(key, 0) for key, amount in queue.deserved.items())
        if queue in queues and lends and queue.policy.within_cohort == "Never" and len(_leaves(queue.root)) > 1:
            message = (
                "it lends its quota and cannot take it back; set preemption.reclaimWithinCohort, or a lendingLimit"
            )
            yield Finding("warning", "NoReclaim", subject, message)
    for key, local in simulation.api.all(LOCAL_QUEUE).items():
        if not simulation.api.get(CLUSTER_QUEUE, name := spec_of(local).get("clusterQueue", "")):
            hint = did_you_mean(name, simulation.api.all(CLUSTER_QUEUE))
            yield Finding(
                "error", "InactiveQueue", f"{LOCAL_QUEUE.name} {key}", f"ClusterQueue {name!r} does not exist{hint}"
            )
    yield from _quota_beyond_nodes(present, queues)


def _leaves(root: Queue) -> list[Queue]:
    return [queue for queue in root.walk() if not queue.children]


def _quota_beyond_nodes(present: Present, queues: Iterable[QuotaQueue]) -> Iterator[Finding]:
    cluster = present.simulation.engine.cluster
    nodes = [node for node in cluster.nodes.rows if node.exists]
    flavors = {name: flavor for queue in queues for name, flavor in queue.flavors.items()}
    quota = total_of(queue.deserved for queue in (*queues, *cluster.ledger.cohorts.values()))
    for name, flavor in flavors.items() if nodes else ():
        promised = {unpair(key)[1]: amount for key, amount in quota.items() if unpair(key)[0] == name}
        there = total_of(node.allocatable for node in nodes if flavor.labels.items() <= node.labels.items())
        if over := _beyond(promised, dict.fromkeys(promised, 0) | there):
            message = f"its quotas add up to {over[0]}, but its nodes have {over[1]}; admitted pods may find no node"
            yield Finding("warning", "BeyondCluster", f"ResourceFlavor {name}", message)
