"""What stands in the way of a switch: in what is installed, and in the jobs and queues that use it."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from pumice.controllers.integrations.installed_kinds import job_kinds
from pumice.inspect.conf_checks import Finding, check_conf
from pumice.inspect.inputs import Inputs
from pumice.inspect.inspection import Inspection
from pumice.inspect.queue_checks import check_cluster
from pumice.manifests import kinds
from pumice.manifests.field_managers import awaits_handover
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import api_group_of, controller_of, is_true, key_of, labels_of, spec_of
from pumice.manifests.programs import KUEUE, PUMICE, VC_CONTROLLERS
from pumice.migration.conversions import conversions_of, storage_version
from pumice.migration.survey import Survey
from pumice.migration.target import Target
from pumice.simulator import Manifest

ONLY_IN_VOLCANO = (Kind("flow.volcano.sh", "JobFlow", "jobflows", ("v1alpha1",)),)
_DISCOVERED = "volcano.sh/network-topology-source"
_KEEP_CONTROLLERS = "keep Volcano's controllers with --replace vc-scheduler"
_MOST_NAMES = 3


def in_installation(survey: Survey, target: Target) -> Iterator[Finding]:
    """Findings about the programs, webhooks and CRDs. The switch deals with those of the severity `step`."""
    for program in filter(survey.runs, target.replaced):
        subject = f"Deployment {key_of(survey.deployed[program].deployment)}"
        yield Finding("step", "Running", subject, f"it runs {program}, and is scaled to 0")
        if program not in survey.releases:
            message = "Helm did not install it; if Argo CD or an operator did, stop that from undoing the switch"
            yield Finding("warning", "NoRelease", subject, message)
    if target.values and PUMICE in survey.deployed and PUMICE not in survey.releases:
        message = "Helm did not install it, so the switch cannot upgrade it; deploy it with the new values yourself"
        yield Finding("error", "NoRelease", f"Deployment {key_of(survey.deployed[PUMICE].deployment)}", message)
    if names := [obj["metadata"]["name"] for obj in target.dead_webhooks(survey)]:
        message = f"these would call a program that has stopped, and are saved and deleted: {', '.join(names)}"
        yield Finding("step", "Webhook", "webhooks", message)
    if KUEUE in target.replaced:
        yield from _in_crds(survey)
    if "conf" in target.values:
        yield from check_conf(target.conf)


def _in_crds(survey: Survey) -> Iterator[Finding]:
    conversions = conversions_of(survey.kueue_crds)
    for each in conversions:
        subject = f"CRD {each.name}"
        if each.has_older_objects and survey.runs(KUEUE):
            yield Finding("step", "StoredVersions", subject, f"its objects are stored again, as {each.stored}")
        elif each.has_older_objects:
            message = f"only Kueue's webhook can convert its older objects to {each.stored}; start Kueue again first"
            yield Finding("error", "StoredVersions", subject, message)
        yield Finding("step", "Conversion", subject, f"it needs Kueue's webhook, and is left with {each.stored} only")
    for version in sorted({name for each in conversions for name in each.dropped.values()}):
        message = f"those kinds can no longer be read or written as {version}; change the manifests and clients that do"
        yield Finding("warning", "VersionNotServed", "Kueue's CRDs", message)
    for crd in survey.kueue_crds:
        kind = kinds.KNOWN.get((crd["spec"]["group"], crd["spec"]["names"]["kind"]))
        if kind and not any(each["served"] and each["name"] in kind.versions for each in crd["spec"]["versions"]):
            message = f"Pumice does not read {storage_version(crd)}; if you have such objects, upgrade Kueue first"
            yield Finding("error", "VersionNotServed", f"CRD {crd['metadata']['name']}", message)


def in_objects(objects: Sequence[Object], target: Target, now: float) -> Iterator[Finding]:
    """Findings about the jobs and queues: what Pumice does not serve, and what it would refuse or evict at once."""
    if VC_CONTROLLERS in target.replaced:
        yield from _in_volcanos(objects, target)
    if KUEUE in target.replaced:
        yield from _in_kueues(objects, target)
    others = [Manifest(obj) for obj in objects if not any(_is(obj, kind) for kind in ONLY_IN_VOLCANO)]
    inspection = Inspection(Inputs([others], target.conf, "", "", now, scheduler=target.scheduler))
    for finding in check_cluster(inspection):
        if finding.severity == "error":  # A job that can never start may be stuck today too.
            yield replace(finding, severity="warning") if finding.code == "NeverFits" else finding
    for victim, summary in {each.victim: each.summary for each in inspection.evictions}.items():
        yield Finding("warning", "Evicted", victim, f"Pumice would evict it: {summary}")


def _in_volcanos(objects: Sequence[Object], target: Target) -> Iterator[Finding]:
    for kind in ONLY_IN_VOLCANO:
        yield from _unserved(kind.name, _of(objects, kind), f"Pumice does not run these; {_KEEP_CONTROLLERS}")
    discovered = (obj for obj in _of(objects, kinds.HYPER_NODE) if _DISCOVERED in labels_of(obj))
    yield from _unserved("HyperNode", discovered, f"Pumice discovers no HyperNodes; {_KEEP_CONTROLLERS}")
    jobs = _of(objects, kinds.VOLCANO_JOB)
    named = {name for job in jobs for name in spec_of(job).get("plugins") or ()}
    for name in sorted(named.difference(target.conf.job_plugins)):
        users = (job for job in jobs if name in (spec_of(job).get("plugins") or ()))
        yield from _unserved("Job", users, f"Pumice lacks the job plugin {name}; {_KEEP_CONTROLLERS}")


def _in_kueues(objects: Sequence[Object], target: Target) -> Iterator[Finding]:
    served = (kinds.POD, kinds.STATEFUL_SET, *(each.kind for each in job_kinds(target.conf)))
    by_owner: dict[str, list[Object]] = {}
    for workload in _of(objects, kinds.WORKLOAD):
        owner = controller_of(workload) or next(iter(workload["metadata"].get("ownerReferences") or ()), None)
        if owner and not is_true(workload, "Finished") and not any(_is(owner, kind) for kind in served):
            by_owner.setdefault(owner["kind"], []).append(workload)
    for kind_name, workloads in by_owner.items():
        yield from _unserved("Workload", workloads, f"Pumice does not start or stop a {kind_name}; stay with Kueue")
    ours = (obj for obj in _of(objects, kinds.WORKLOAD) if awaits_handover(obj))
    message = "Kueue could not clear what Pumice wrote to their status; run this release of Pumice before you go back"
    for finding in _unserved("Workload", ours, message):
        yield replace(finding, severity="warning", code="NotHandedOver")


def _is(obj: Object, kind: Kind) -> bool:
    return (api_group_of(obj), obj["kind"]) == (kind.group, kind.name)


def _of(objects: Iterable[Object], kind: Kind) -> list[Object]:
    return [obj for obj in objects if _is(obj, kind)]


def _unserved(kind_name: str, objects: Iterable[Object], message: str) -> Iterator[Finding]:
    """One error for all of the objects, if there are any."""
    if keys := sorted(map(key_of, objects)):
        more = f" and {len(keys) - _MOST_NAMES:,} more" if len(keys) > _MOST_NAMES else ""
        yield Finding("error", "NotServed", f"{kind_name} {', '.join(keys[:_MOST_NAMES])}{more}", message)
