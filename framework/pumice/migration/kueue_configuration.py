"""Turns Kueue's Configuration into the arguments of the action `enqueue`.

The names are the same, but Kueue's defaults depend on its release and on the Configuration's version. Those that are
not Pumice's are written out.
"""

import re
from collections.abc import Collection

import msgspec

from pumice.documents import parse
from pumice.errors import InputError
from pumice.inspect.deployments import Deployed
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.config import AdmissionArgs, Integrations, ResourceRules
from pumice.manifests.meta import labels_of, typed

_ABOUT_THE_PROCESS = (
    *("apiVersion", "kind", "namespace", "internalCertManagement", "clientConnection", "webhook", "leaderElection"),
    *("metrics", "health", "pprofBindAddress", "controller", "tls"),
)
_SECTIONS: dict[str, type[msgspec.Struct]] = {"integrations": Integrations, "resources": ResourceRules}
_NO_WAITING = "DisableWaitForPodsReady"
_RECOVERS_BY_DEFAULT, _WAITS_BY_DEFAULT = (0, 16), (0, 19)
"""The releases from which `recoveryTimeout` is `timeout`, and from which `waitForPodsReady` is on."""


def translate(text: str, kueue: Deployed, frameworks: Collection[str]) -> tuple[Object, list[str]]:
    """The arguments, and the settings and frameworks that are left out. `frameworks` are those that Pumice serves."""
    source = "Kueue's Configuration"
    given = typed(next((each.value for each in parse(text, source) if each.value), {}), Object, source)
    left_out: list[str] = []
    own = {key: value for key, value in given.items() if key not in _ABOUT_THE_PROCESS}
    arguments = _served(own, AdmissionArgs, "", left_out)
    for key, schema in _SECTIONS.items():
        arguments[key] = _served(_section(given, key), schema, f"{key}.", left_out)

    listed = typed(arguments["integrations"].get("frameworks") or ["batch/job"], list[str], f"{source}: frameworks")
    arguments["integrations"]["frameworks"] = [name for name in listed if name in frameworks]
    left_out += [name for name in listed if name not in frameworks]

    flags = (pair.partition("=") for pair in kueue.program.listed("feature-gates"))
    gates = {name: value.lower() in ("true", "t", "1") for name, _, value in flags} | _section(given, "featureGates")
    waits = not gates.pop(_NO_WAITING, False)
    arguments["featureGates"] = {name: on for name, on in gates.items() if _is_served(name, on)}
    left_out += [f"featureGates.{name}" for name in gates if name not in arguments["featureGates"]]

    is_v1beta1 = str(given.get("apiVersion")).endswith("/v1beta1")
    if (sharing := _switched_on(given, "fairSharing", is_v1beta1)) is None:
        arguments.pop("fairSharing", None)
    else:
        arguments["fairSharing"] = sharing or True
    waiting = _switched_on(given, "waitForPodsReady", is_v1beta1)
    arguments["waitForPodsReady"] = _with_defaults(waiting, _release(kueue), is_v1beta1) if waits else None

    namespace = given.get("namespace") or kueue.deployment["metadata"]["namespace"]
    if namespace != "kueue-system" and "managedJobsNamespaceSelector" not in arguments:
        others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", namespace]}
        arguments["managedJobsNamespaceSelector"] = {"matchExpressions": [others]}
    # An empty selector means every namespace.
    return {key: value for key, value in arguments.items() if value or key == "managedJobsNamespaceSelector"}, left_out


def _section(given: Object, key: str) -> Object:
    return typed(given.get(key) or {}, Object, f"Kueue's Configuration: {key}")


def _served(section: Object, schema: type[msgspec.Struct], prefix: str, left_out: list[str]) -> Object:
    known = schema.__struct_encode_fields__
    left_out += [prefix + key for key, value in section.items() if key not in known and value]
    return {key: value for key, value in section.items() if key in known and value is not None}


def _is_served(gate: str, on: bool) -> bool:
    try:
        AdmissionArgs(feature_gates={gate: on})
    except InputError:
        return False
    return True


def _switched_on(given: Object, key: str, is_v1beta1: bool) -> Object | None:
    """A section's settings; None if it is off. v1beta1 has `enable`, and in v1beta2 it is on if it is there."""
    section = dict(_section(given, key))
    return section if section.pop("enable", given.get(key) is not None and not is_v1beta1) else None


def _with_defaults(waiting: Object | None, release: tuple[int, ...], is_v1beta1: bool) -> Object | None:
    if waiting is None:
        return {"timeout": "30m"} if release >= _WAITS_BY_DEFAULT else None
    defaults: Object = {"timeout": "5m", "blockAdmission": True} if is_v1beta1 else {"timeout": "30m"}
    if release < _RECOVERS_BY_DEFAULT:
        defaults["recoveryTimeout"] = "0s"
    return defaults | waiting


def _release(kueue: Deployed) -> tuple[int, ...]:
    """Kueue's major and minor version, from the image's tag or the Deployment's label.

    Without either it is (), which sorts before every release: the oldest defaults evict least.
    """
    image = kueue.program.container.get("image", "").rpartition("/")[2]
    label = labels_of(kueue.deployment).get("app.kubernetes.io/version", "")
    found = re.search(r":v?(\d{1,3})\.(\d{1,3})\b", f"{image} :{label}")
    return (int(found[1]), int(found[2])) if found else ()
