"""Finds queues whose settings do not work as they seem to, and jobs that could never start."""

from collections.abc import Iterable, Iterator

from pumice.engine import EngineView
from pumice.errors import did_you_mean
from pumice.inspect.conf_checks import Finding, has_hierarchy, plugin_entry
from pumice.inspect.deadlocks import check_deadlocks
from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, POD, QUEUE
from pumice.manifests.kueue.ignored_labels import NOT_HELD
from pumice.manifests.meta import key_of, spec_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.queue_limits import contradictions, excess
from pumice.manifests.unserved_pods import NO_SCHEDULER
from pumice.model.job import Job
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.resources import total_of
from pumice.simulator.ignored_labels import ignored_labels


def check_cluster(inspection: Inspection) -> Iterator[Finding]:
    yield from check_deadlocks(inspection)
    inspection.decided()
    yield from _volcano_queues(inspection)
    yield from _kueue_queues(inspection)
    yield from _escapes(inspection)
    for key, message in inspection.unserved.items():
        yield Finding("warning", NO_SCHEDULER, f"{inspection.jobs[key].kind} {key}", message)
    for key, jobs in inspection.model_jobs.items():
        job = next((job for job in jobs if job.reason and _can_never_start(inspection.view, job)), None)
        if job and job.reason and inspection.jobs[key].reason:
            subject = f"{inspection.jobs[key].kind} {key}"
            yield Finding("error", "NeverFits", subject, f"it could not start even if nothing else ran: {job.reason}")
    if not inspection.settled:
        yield Finding("error", "Unsettled", "cluster", "the scheduler does not come to rest on this input")


def _escapes(inspection: Inspection) -> Iterator[Finding]:
    """What names a queue and runs outside its quota."""
    api, scope = inspection.simulation.api, inspection.simulation.scope
    for obj, message in ignored_labels(api, scope):
        yield Finding("error", NOT_HELD, f"{obj['kind']} {key_of(obj)}", message)
    unheld = (pod for pod in api.all(POD).values() if scope.enabled and is_live(pod) and not scope.membership_of(pod))
    tops = {top.obj["metadata"]["uid"]: top for pod in unheld if (top := scope.top_of(POD, pod))}
    for kind, obj in tops.values():
        message = "it has pods that another scheduler places, and that were made without a gate; they are not charged"
        yield Finding("error", NOT_HELD, f"{kind.name} {key_of(obj)}", message)


def _can_never_start(view: EngineView, job: Job) -> bool:
    reason, hopeless, _ = view.refusals(job)
    lasting = ("QueueNotFound", "QueueInvalid", "Misconfigured")
    return bool(job.problem or hopeless or (reason and (reason.permanent or reason.code in lasting)))


def _volcano_queues(inspection: Inspection) -> Iterator[Finding]:
    simulation = inspection.simulation
    conf, view = simulation.conf, inspection.view
    queues = [queue for queue in view.queues.values() if queue.exists and queue is not view.root]
    capacity, proportion = plugin_entry(conf, "capacity"), plugin_entry(conf, "proportion")
    reclaims = any(entry.name.endswith("reclaim") for entry in conf.actions)
    if view.total:
        top_queues = view.root.children if has_hierarchy(capacity) else queues
        for field, severity in (("guarantee", "error"), ("deserved", "warning")):
            promised = total_of(getattr(queue, field) for queue in top_queues)
            if over := excess(promised, dict.fromkeys(promised, 0) | dict(view.total)):
                message = f"`{field}` adds up to {over.amounts} over the queues, but the nodes have {over.limits}"
                yield Finding(severity, "BeyondCluster", "queues", message)  # type: ignore[arg-type]
    for queue in queues:
        subject = f"{QUEUE.name} {queue.name}"
        if queue.problem:
            yield Finding("error", "InvalidQueue", subject, queue.problem)
        for code, _, message in contradictions(queue):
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
        if queue.children and not has_hierarchy(capacity):
            yield Finding(
                "warning", "NoEffect", subject, "it does not limit its children without capacity's enableHierarchy"
            )


def _kueue_queues(inspection: Inspection) -> Iterator[Finding]:
    simulation = inspection.simulation
    view = inspection.view
    queues = [queue for queue in view.cluster_queues.values() if queue.exists]
    for queue in (*queues, *view.cohorts):
        subject = f"{queue.kind} {queue.name}"
        if queue.inactive or queue.problem:
            stopped = queue.policy.stop != "None"
            message = queue.inactive.message if queue.inactive else queue.problem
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
    yield from _quota_beyond_nodes(inspection, queues)


def _leaves(root: Queue) -> list[Queue]:
    return [queue for queue in root.walk() if not queue.children]


def _quota_beyond_nodes(inspection: Inspection, queues: Iterable[QuotaQueue]) -> Iterator[Finding]:
    view = inspection.view
    nodes = view.nodes()
    flavors = {name: flavor for queue in queues for name, flavor in queue.flavors.items()}
    deserved = total_of(queue.deserved for queue in (*queues, *view.cohorts))
    quota = {unpair(key): amount for key, amount in deserved.items()}
    for name, flavor in flavors.items() if nodes else ():
        promised = {resource: amount for (of_flavor, resource), amount in quota.items() if of_flavor == name}
        there = total_of(node.allocatable for node in nodes if flavor.labels.items() <= node.labels.items())
        if over := excess(promised, dict.fromkeys(promised, 0) | there):
            message = (
                f"its quotas add up to {over.amounts}, but its nodes have {over.limits}; admitted pods may find no node"
            )
            yield Finding("warning", "BeyondCluster", f"ResourceFlavor {name}", message)
