"""Tasks as a Workload's flavors would make them."""

from collections.abc import Mapping

from msgspec import structs

from pumice.manifests.kinds import Object
from pumice.manifests.pods import read_task
from pumice.manifests.time_limits import pod_declarations
from pumice.model.device_users import DeviceUsers
from pumice.model.job import Job
from pumice.model.resources import EMPTY
from pumice.model.rules import NodeRules
from pumice.model.selectors import Selector, Toleration
from pumice.model.task import Task
from pumice.model.workload import Reservation


def narrowed(rules: NodeRules, labels: Mapping[str, str], tolerations: tuple[Toleration, ...] = ()) -> NodeRules:
    """The rules of a pod that must also have these node labels, and that gets these tolerations."""
    if not (labels or tolerations):
        return rules
    selector = Selector((*rules.selector.requirements, *Selector.of(labels).requirements))
    return structs.replace(rules, selector=selector, tolerations=(*rules.tolerations, *tolerations))


def flavored(rules: NodeRules, held: Reservation, pod_set: str) -> NodeRules:
    """The rules of a pod set's pods once the flavors of a reservation are applied."""
    allotment = held.allotment(pod_set)
    for name in dict.fromkeys(allotment.flavors.values()) if allotment else ():
        if flavor := held.queue.flavors.get(name):
            rules = narrowed(rules, flavor.labels, flavor.tolerations)
    return rules


def stand_in(job: Job, pod_set: str, template: Object, index: int, devices: DeviceUsers) -> Task:
    """A task for a pod that does not exist yet. Its volumes may not exist either, so it has none."""
    name = f"{job.name}-{pod_set}-{index}"
    meta = {**(template.get("metadata") or EMPTY), "name": name, "namespace": job.namespace, "uid": f"{job.uid}/{name}"}
    task = read_task({"metadata": meta, "spec": template["spec"]})
    if task.resource_claims or (devices.resources and not devices.resources.isdisjoint(task.request)):
        devices.read_stand_in(task)
    task.make_stand_in(pod_set)
    task.declare((*pod_declarations(template), job.declaration))
    return task
