"""The objects that ask an autoscaler for one Workload's nodes, under the names that Kueue gives them."""

import hashlib
from collections.abc import Iterator

from pumice.controllers.integrations.templates import pod_set_infos
from pumice.manifests.fields import dig
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.pod_marks import MANAGED
from pumice.manifests.kueue.provisioning import (
    PARAMETER_PREFIX,
    POD_TEMPLATE,
    PROVISIONING_REQUEST,
    ProvisioningConfig,
    parameter_annotations,
)
from pumice.manifests.meta import controller_reference, spec_of, status_of
from pumice.manifests.store import Store

CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
_CLASS = "autoscaling.x-k8s.io/provisioning-class-name"
_LONGEST_NAME = 247
_CONTAINERS = ("initContainers", "containers")
_REQUIREMENTS = ("resources", "nodeSelector", "tolerations", "affinity", "resourceClaims")


def number_of(state: Object) -> int:
    """Which attempt an entry of `status.admissionChecks` is at, from 1."""
    return int(state.get("retryCount") or 0) + 1


class Attempt:
    """The ProvisioningRequest and the PodTemplates that one check of a Workload with quota should have now."""

    def __init__(self, store: Store, workload: Object, state: Object, config: ProvisioningConfig) -> None:
        self._workload = workload
        self._config = config
        self._api_version = store.api_version(PROVISIONING_REQUEST)
        self.name = _shortened(f"{workload['metadata']['name']}-{state['name']}-{number_of(state)}")
        self.templates: dict[str, Object] = {}
        """The PodTemplates by name; none if no pod uses a managed resource."""
        self._counts: dict[str, int] = {}
        self._pod_sets: list[str] = []
        infos, likenesses = pod_set_infos(store, workload), dict[str, object]()
        for pod_set in spec_of(workload)["podSets"]:
            info = infos.get(pod_set["name"])
            if not (info and info.count and self._is_managed(pod_set["template"]["spec"])):
                continue
            template = info.applied_to(pod_set["template"])
            template["spec"] = _as_a_pod_would_have(template["spec"])
            likeness = self._likeness(pod_set, template["spec"])
            name = next((name for name, other in likenesses.items() if other == likeness), None)
            if name is None:
                name = _shortened(f"ppt-{self.name}-{pod_set['name']}")
                likenesses[name] = likeness
                self.templates[name] = self._object("v1", POD_TEMPLATE.name, name) | {"template": template}
            self._counts[name] = self._counts.get(name, 0) + info.count
            self._pod_sets.append(pod_set["name"])

    def request(self) -> Object:
        own = {key.removeprefix(PARAMETER_PREFIX): text for key, text in parameter_annotations(self._workload).items()}
        spec = {
            "provisioningClassName": self._config.provisioning_class_name,
            "parameters": self._config.parameters | own,
            "podSets": [{"podTemplateRef": {"name": name}, "count": count} for name, count in self._counts.items()],
        }
        return self._object(self._api_version, PROVISIONING_REQUEST.name, self.name) | {"spec": spec}

    def wants_request(self, request: Object) -> bool:
        """Whether a stored request is this one. Its spec cannot be edited, so after a change it has to be replaced."""
        spec, wanted = spec_of(request), self.request()["spec"]
        return request["metadata"]["name"] == self.name and all(
            (spec.get(field) or {}) == value for field, value in wanted.items()
        )

    def wants_template(self, template: Object) -> bool:
        """Whether a stored PodTemplate is one of these, and not left from a reservation in another flavor."""
        wanted = self.templates.get(template["metadata"]["name"])
        ours, theirs = (dig(each, "template", "spec", "nodeSelector") or {} for each in (wanted, template))
        return wanted is not None and ours.items() <= theirs.items()

    def pod_set_updates(self, request: Object) -> list[Object]:
        """What ties the Workload's pods to the nodes that were provisioned for them."""
        update = {"annotations": {CONSUMES: self.name, _CLASS: self._config.provisioning_class_name}}
        details = status_of(request).get("provisioningClassDetails") or {}
        if labels := {
            label.key: details[label.value_from_provisioning_class_detail]
            for label in self._config.pod_set_updates.node_selector
            if label.value_from_provisioning_class_detail in details
        }:
            update["nodeSelector"] = labels
        return [{"name": name, **update} for name in self._pod_sets]

    def _is_managed(self, pod_spec: Object) -> bool:
        managed = self._config.managed_resources
        return not managed or any(not managed.isdisjoint(requests) for requests in _requests(pod_spec))

    def _likeness(self, pod_set: Object, admitted: Object) -> object:
        """Pod sets for which this is equal share a PodTemplate. `admitted` is the pod's spec with its flavors."""
        policy = self._config.pod_set_merge_policy
        if policy == "IdenticalPodTemplates":
            return pod_set["template"], admitted
        if policy:
            fields = [admitted.get(field) for field in _REQUIREMENTS]
            return fields, list(_requests(admitted)), len(admitted["containers"])
        return pod_set["name"]

    def _object(self, api_version: str | None, kind: str, name: str) -> Object:
        meta = {
            "name": name,
            "namespace": self._workload["metadata"]["namespace"],
            "labels": {MANAGED: "true"},
            "ownerReferences": [controller_reference(self._workload)],
        }
        return {"apiVersion": api_version, "kind": kind, "metadata": meta}


def _requests_of(container: Object) -> Object:
    """A container's requests, for which its limits stand in."""
    resources = container.get("resources") or {}
    return {**(resources.get("limits") or {}), **(resources.get("requests") or {})}


def _requests(pod_spec: Object) -> Iterator[Object]:
    return (_requests_of(container) for field in _CONTAINERS for container in pod_spec.get(field) or ())


def _as_a_pod_would_have(pod_spec: Object) -> Object:
    """The spec with no gates, and with the requests that the API server fills in for a pod but not for a template."""
    result = {field: value for field, value in pod_spec.items() if field != "schedulingGates"}
    for field in result.keys() & _CONTAINERS:
        result[field] = [
            {**each, "resources": {**(each.get("resources") or {}), "requests": _requests_of(each)}}
            for each in result[field] or ()
        ]
    return result


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()[:5]}"
