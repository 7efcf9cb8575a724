"""Writes the table of fields that `pumice simulate` checks manifests against.

Run `python -m tests.simulator.make_schema` after a change in deploy/crds, or for a new release of Kubernetes.
See pumice.simulator.schema for the notation.
"""

import json
import re
from pathlib import Path

import yaml

from pumice.manifests import kinds
from pumice.simulator import schema

CRDS = Path(__file__).parents[2] / "deploy" / "crds"
SCALARS = {"str": "string", "int": "integer", "bool": "boolean", "float": "number", "datetime": "time"}
AMOUNTS = {"requests", "limits", "allocatable", "capacity", "overhead", "podFixed", "hard", "used"}
LIMITS = {"default", "defaultRequest", "max", "min"}
COUNTS = {"replicas", "parallelism"}
OVERRIDES = {
    "V1NodeSelectorRequirement": {"operator": "In|NotIn|Exists|DoesNotExist|Gt|Lt"},
    "V1LabelSelectorRequirement": {"operator": "In|NotIn|Exists|DoesNotExist"},
    "V1Taint": {"effect": "NoSchedule|PreferNoSchedule|NoExecute"},
    "V1Toleration": {"effect": "|NoSchedule|PreferNoSchedule|NoExecute", "operator": "|Equal|Exists|Gt|Lt"},
    "V1TopologySpreadConstraint": {"whenUnsatisfiable": "DoNotSchedule|ScheduleAnyway"},
    "V1PodSpec": {"preemptionPolicy": "PreemptLowerPriority|Never", "restartPolicy": "Always|OnFailure|Never"},
    "V1PriorityClass": {"preemptionPolicy": "PreemptLowerPriority|Never"},
    "V1JobSpec": {"completionMode": "NonIndexed|Indexed"},
    "V1StatefulSetSpec": {"podManagementPolicy": "OrderedReady|Parallel"},
    "V1StorageClass": {"volumeBindingMode": "Immediate|WaitForFirstConsumer"},
    "V1PodDisruptionBudgetSpec": {"minAvailable": "portion", "maxUnavailable": "portion"},
    "V1ObjectMeta": {"managedFields": "any"},
    "V1DeviceCapacity": {"value": "amount"},
    "V1Counter": {"value": "amount"},
    "V1CapacityRequestPolicy": {"default": "amount", "validValues": ["amount"]},
    "V1CapacityRequestPolicyRange": {"min": "amount", "max": "amount", "step": "amount"},
}
# The CRDs leave most of each status open; these are the parts that the simulator reads.
STATUS = {"conditions": [{"type": "string", "status": "string", "*": "any"}]}
ASSIGNMENT = {"name": "string", "flavors": {"*": "string"}, "*": "any"}
STATUSES = {
    "Workload": {"admission": {"clusterQueue": "string", "podSetAssignments": [ASSIGNMENT], "*": "any"}},
    "Job": {"state": {"*": "any"}},
}
UNCHECKED = (kinds.EVENT, kinds.SERVICE, kinds.CONFIG_MAP, kinds.SECRET, kinds.NETWORK_POLICY, kinds.LEASE)


def builtin_types():
    from kubernetes.client import models

    types = {}

    def translate(text, owner="", field=""):
        if found := re.fullmatch(r"(?i:list)\[(.*)\]", text):
            return [translate(found[1])]
        if found := re.fullmatch(r"(?i:dict)[\[(]str, (.*)[\])]", text):
            if found[1].startswith("V1"):
                return {"*": translate(found[1])}
            amounts = field in AMOUNTS or (owner == "V1LimitRangeItem" and field in LIMITS)
            return {"*": "amount" if amounts else "string" if field.endswith(("abels", "tions", "Selector")) else "any"}
        if text == "object":
            return "any"
        if text in SCALARS:
            # The client does not tell quantities from strings.
            quantity = field in ("sizeLimit", "divisor")
            return "amount" if quantity else "count" if field in COUNTS and text == "int" else SCALARS[text]
        if text not in types:
            model, types[text] = getattr(models, text), {}
            for attribute, name in model.attribute_map.items():
                types[text][name] = translate(model.openapi_types[attribute], text, name)
            types[text] |= OVERRIDES.get(text, {})
        return text

    for kind in kinds.KNOWN.values():
        if kind.versions == ("v1",) and kind not in UNCHECKED:
            prefix = "ResourceV1" if kind is kinds.RESOURCE_CLAIM else "V1"
            types[f"{kind.api_version()} {kind.name}"] = translate(prefix + kind.name)
    for version in ("v1beta1", "v1alpha3"):
        types[f"{kinds.SCHEDULING_GROUP.api_version(version)} PodGroup"] = translate(f"{version.capitalize()}PodGroup")
    return types


def from_openapi(node, field=""):
    if field == "template" and not node.get("properties"):
        return "V1PodTemplateSpec"
    if node.get("properties"):
        fields = {name: from_openapi(child, name) for name, child in node["properties"].items()}
        return fields | {"*": "any"} if node.get("x-kubernetes-preserve-unknown-fields") else fields
    if isinstance(node.get("additionalProperties"), dict):
        return {"*": from_openapi(node["additionalProperties"])}
    if "items" in node:
        return [from_openapi(node["items"])]
    if node.get("x-kubernetes-int-or-string"):
        return "quantity"
    if node.get("type") == "string" and "enum" in node:
        return "|".join(node["enum"] * 2 if len(node["enum"]) == 1 else node["enum"])
    if node.get("type") == "object":
        return {"*": "any"}
    return "count" if field in COUNTS and node.get("type") == "integer" else node.get("type", "any")


def custom_types():
    types = {}
    for file in sorted(CRDS.glob("*.yaml")):
        for crd in filter(None, yaml.load_all(file.read_text(), yaml.CSafeLoader)):
            for version in crd["spec"]["versions"]:
                name = f"{crd['spec']['group']}/{version['name']} {crd['spec']['names']['kind']}"
                fields = from_openapi(version["schema"]["openAPIV3Schema"])
                if "status" in fields:
                    fields["status"] = fields["status"] | STATUS | STATUSES.get(crd["spec"]["names"]["kind"], {})
                types[name] = fields | {"apiVersion": "string", "kind": "string", "metadata": "V1ObjectMeta"}
    job, cron_job = (types[f"{kinds.VOLCANO_JOB.api_version()} {name}"] for name in ("Job", "CronJob"))
    cron_job["spec"]["jobTemplate"] = {"metadata": "V1ObjectMeta", "spec": job["spec"]}
    return types


if __name__ == "__main__":
    table = builtin_types() | custom_types()
    lines = (f"{json.dumps(name)}: {json.dumps(table[name])}" for name in sorted(table))
    schema.FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
