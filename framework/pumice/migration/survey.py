"""What is installed in a cluster of Pumice, Volcano and Kueue."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from pumice.cluster.client import ApiError, Client, path_of
from pumice.cluster.credentials import Login
from pumice.cluster.reading import describe
from pumice.errors import InputError
from pumice.inspect.deployments import ConfAddress, Deployed, find_deployed
from pumice.manifests.fields import dig
from pumice.manifests.kinds import CONFIG_MAP, DEPLOYMENT, SECRET, WORKLOAD, Kind, Object
from pumice.manifests.meta import key_of, spec_of
from pumice.migration.releases import Release, read_release, release_address

_CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
_CALLERS = (
    Kind("admissionregistration.k8s.io", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    Kind("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    Kind("apiregistration.k8s.io", "APIService", "apiservices"),
)
"""The kinds that make the API server call a program."""


@dataclass
class Survey:
    """One reading of a cluster. Programs go by their names in `manifests.programs`; projects are volcano and kueue."""

    server: str
    deployed: dict[str, Deployed] = field(default_factory=dict)
    """By program, whether or not it has replicas."""
    confs: dict[str, str] = field(default_factory=dict)
    """By program, the text of its scheduler conf, or of Kueue's Configuration."""
    releases: dict[str, Release] = field(default_factory=dict)
    """By program."""
    webhooks: dict[str, list[Object]] = field(default_factory=dict)
    """By project, its webhook configurations and APIServices."""
    kueue_crds: list[Object] = field(default_factory=list)

    def runs(self, program: str) -> bool:
        return program in self.deployed and self.deployed[program].replicas > 0


def read_survey(login: Login, namespaces: Collection[str]) -> Survey:
    """With `namespaces`, only Deployments in those count."""

    async def read() -> Survey:
        async with Client(login) as client:
            return await _Surveyor(client).read(namespaces)

    return asyncio.run(read())


class _Surveyor:
    """Makes the requests of one survey."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def read(self, namespaces: Collection[str]) -> Survey:
        survey = Survey(self._client.server)
        for found in find_deployed(await self._list(DEPLOYMENT)):
            if namespaces and found.deployment["metadata"]["namespace"] not in namespaces:
                continue
            name = found.program.name
            if (first := survey.deployed.setdefault(name, found)) is not found:
                both = f"{key_of(first.deployment)} and {key_of(found.deployment)}"
                raise InputError(f"the Deployments {both} both run {name}; name the namespaces to look in with -n")
            if (address := found.conf_address()) and (text := await self._conf(address)):
                survey.confs[name] = text
            if owner := release_address(found.deployment):
                selector = {"labelSelector": f"owner=helm,status=deployed,name={owner[1]}"}
                releases = map(read_release, await self._list(SECRET, owner[0], selector))
                if release := max(releases, key=lambda each: each.revision, default=None):
                    survey.releases[name] = release
        for kind in _CALLERS:
            for obj in await self._list(kind):
                if project := _project_called_by(obj):
                    survey.webhooks.setdefault(project, []).append(obj)
        for crd in await self._list(_CRD, metadata_only=True):  # Whole, a cluster's CRDs can be hundreds of megabytes.
            if (name := crd["metadata"]["name"]).endswith(f".{WORKLOAD.group}"):
                survey.kueue_crds += await self._list(_CRD, query={"fieldSelector": f"metadata.name={name}"})
        return survey

    async def _conf(self, address: ConfAddress) -> str:
        found = await self._list(CONFIG_MAP, address.namespace, {"fieldSelector": f"metadata.name={address.name}"})
        return address.text_in(dig(found, 0, "data") or {})

    async def _list(
        self, kind: Kind, namespace: str = "", query: Mapping[str, str] | None = None, *, metadata_only: bool = False
    ) -> list[Object]:
        path = path_of(kind, kind.api_version(), namespace)
        try:
            objects, _ = await self._client.list_all(path, query or {}, metadata_only)
        except ApiError as error:
            raise InputError(describe(error, self._client.server, kind)) from None
        return [{**obj, "apiVersion": kind.api_version(), "kind": kind.name} for obj in objects]


def _project_called_by(obj: Object) -> str:
    """Whether a webhook or an APIService calls "volcano" or "kueue"; else empty. The name varies with the release."""
    hooks = obj.get("webhooks") or ()
    paths = (dig(hook, "clientConfig", "service", "path") or "" for hook in hooks)
    if spec_of(obj).get("group") == f"visibility.{WORKLOAD.group}" or any("-kueue-x-k8s-io-" in path for path in paths):
        return "kueue"
    return "volcano" if any(hook["name"].endswith(".volcano.sh") for hook in hooks) else ""
