"""The shell commands that switch to Pumice, that go back, and that remove what it has replaced.

Everything that comes from the cluster reaches the shell through `shlex`, and never through a comment.
"""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from pumice.cluster.credentials import Login
from pumice.manifests.fields import dig
from pumice.manifests.kinds import WORKLOAD, Object
from pumice.manifests.meta import annotations_of, api_group_of
from pumice.manifests.programs import KUEUE, PROJECT_OF, PUMICE, VC_CONTROLLERS, VC_SCHEDULER, VC_WEBHOOKS
from pumice.migration.conversions import Conversion, conversions_of
from pumice.migration.releases import Release
from pumice.migration.survey import Survey
from pumice.migration.target import Target

_VALUES, _WEBHOOKS = "pumice-values.yaml", "saved-webhooks.yaml"
_TIMEOUT = "--timeout=5m"
_PARTS = {"volcano": (VC_SCHEDULER, VC_CONTROLLERS, VC_WEBHOOKS), "kueue": (KUEUE,)}
_NOT_HANDED_OVER = (
    '{{range $each := .items}}{{$live := true}}{{range .status.conditions}}{{if eq .type "Finished"}}{{$live = false}}'
    '{{end}}{{end}}{{range .metadata.managedFields}}{{if and $live .subresource (eq .manager "pumice")}}'
    "{{println $each.metadata.namespace $each.metadata.name}}{{end}}{{end}}{{end}}"
)
"""Prints the unfinished Workloads of whose status the field manager `pumice` still owns a part."""


@dataclass(frozen=True)
class Step:
    """Commands with one purpose."""

    purpose: str
    commands: list[str]


@dataclass(frozen=True)
class Scripts:
    """Writes the steps for one cluster. `chart` is a path or a reference for Helm."""

    survey: Survey
    target: Target
    login: Login
    chart: str
    image: Object
    """The chart's value of that name; empty to keep an installed Pumice's."""

    def switch(self) -> list[Step]:
        older = [each for each in self._conversions if each.has_older_objects]
        webhooks = list(map(_name, self.target.dead_webhooks(self.survey)))
        save = f"test -s {_WEBHOOKS} || {self._kubectl('get', *webhooks, '-o', 'yaml')} > {_WEBHOOKS}"
        delete = self._kubectl("delete", "--ignore-not-found", *webhooks)
        return _steps(
            Step("Try the chart with its values before anything stops.", self._preflight()),
            Step("Store Kueue's objects in one version, while it can convert them.", list(self._store_again(older))),
            Step("Stop what Pumice replaces. Running jobs go on.", list(self._stop(self._running))),
            Step("Serve only the stored version, which needs no webhook.", self._patch_crds(Conversion.patch_to_end)),
            Step("Remove the webhooks. Submit nothing until Pumice is ready.", [save, delete] if webhooks else []),
            Step("Start Pumice.", self._install()),
            self._refresh(),
        )

    def back(self) -> list[Step]:
        restore = [self._kubectl("create", "-f", _WEBHOOKS), f"rm {_WEBHOOKS}"]
        if not self.target.dead_webhooks(self.survey):
            restore = []
        start = [self._scale(program, self.survey.deployed[program].replicas) for program in self._running]
        return _steps(
            Step("Let Pumice hand Workloads' status over to Kueue. Any that is left is named.", self._hand_over()),
            Step("Undo the change to Pumice.", self._uninstall()),
            Step("Convert with Kueue's webhook again.", self._patch_crds(Conversion.patch_to_restore)),
            Step("Restore the webhooks.", restore),
            Step("Start what Pumice replaced.", start),
            self._refresh(),
        )

    def retire(self) -> list[Step]:
        """Delete what each replaced Helm release installed, object by object, and then Helm's record of it.

        `helm uninstall` would delete the CRDs too, even if `helm.sh/resource-policy: keep` is put on them first.
        """
        steps = []
        for project in (PROJECT_OF[program] for program in self.target.replaced if program in PROJECT_OF):
            parts = [program for program in _PARTS[project] if program in self.survey.deployed]
            releases = (self.survey.releases.get(program) for program in parts)
            release = next((each for each in releases if each and each.chart == project), None)
            webhooks = self.survey.webhooks.get(project, [])
            commands = self._delete(webhooks)  # first, since they would refuse requests once their server has gone
            if release:
                gone = set(map(_name, webhooks))
                rest = (obj for obj in release.objects if _name(obj) not in gone and not self._stays(obj, release))
                commands += self._delete(rest, release.namespace)
                selector = f"owner=helm,name={release.name}"
                commands.append(self._kubectl("-n", release.namespace, "delete", "secrets", "-l", selector))
                purpose = f"Remove {project.title()}'s Helm release, but not its CRDs or its roles for users."
            else:
                commands += self._delete(self.survey.deployed[program].deployment for program in parts)
                purpose = f"Remove {project.title()}'s programs. Never delete its manifests whole: they hold its CRDs."
            steps.append(Step(purpose, commands))
        if not (steps := _steps(*steps)):
            return []
        namespace, name = self._pumice_deployment
        ready = self._kubectl("-n", namespace, "rollout", "status", f"deployment/{name}", _TIMEOUT)
        return [Step("Go on only if Pumice is ready.", [ready]), *steps]

    @property
    def _running(self) -> list[str]:
        return list(filter(self.survey.runs, self.target.replaced))

    @property
    def _conversions(self) -> list[Conversion]:
        return conversions_of(self.survey.kueue_crds) if KUEUE in self.target.replaced else []

    @property
    def _pumice_deployment(self) -> tuple[str, str]:
        meta = self.survey.deployed[PUMICE].deployment["metadata"] if PUMICE in self.survey.deployed else {}
        return meta.get("namespace", "pumice-system"), meta.get("name", "pumice")

    @property
    def _pumice_release(self) -> tuple[str, ...]:
        release = self.survey.releases.get(PUMICE)
        return (release.name, "-n", release.namespace) if release else ("pumice", "-n", self._pumice_deployment[0])

    def _preflight(self) -> list[str]:
        if not self.target.values:
            return []
        values = ({"image": self.image} if self.image else {}) | self.target.values
        # No line of a YAML mapping is a bare word, so none can end the here-document.
        write = f"cat > {_VALUES} <<'END'\n{yaml.dump(values, Dumper=_BlockDumper, sort_keys=False)}END"
        installed = [self._helm("status", *self._pumice_release)] if PUMICE in self.survey.deployed else []
        trials = [*installed, self._helm("template", self.chart, "-f", _VALUES)]
        return [write, *(f"{trial} > /dev/null" for trial in trials)]

    def _install(self) -> list[str]:
        name, *namespace = self._pumice_release
        flags = ("--create-namespace", "--reset-then-reuse-values", "-f", _VALUES, "--wait")
        return [self._helm("upgrade", "--install", name, self.chart, *namespace, *flags)] if self.target.values else []

    def _uninstall(self) -> list[str]:
        if not self.target.values:
            return []
        name, *namespace = self._pumice_release
        if release := self.survey.releases.get(PUMICE):
            return [self._helm("rollback", name, str(release.revision), *namespace, "--wait")]
        if PUMICE in self.survey.deployed:
            return ["echo 'Deploy Pumice with its old values, and remove this line.'; exit 1"]
        place, deployment = self._pumice_deployment
        return [
            self._kubectl("-n", place, "scale", f"deployment/{deployment}", "--replicas=0"),
            self._await_end(place, {"app.kubernetes.io/instance": name}),
            self._helm("uninstall", name, *namespace),
        ]

    def _hand_over(self) -> list[str]:
        """Wait until Pumice has passed Workloads' status to Kueue's field managers, so that Kueue can clear it.

        The wait ends after 30 s, so that a Pumice that is down does not bar the way back.
        """
        if KUEUE not in self._running:
            return []
        listing = self._kubectl("get", str(WORKLOAD), "-A", "-o", f"go-template={_NOT_HANDED_OVER}")
        return [f"left() {{ {listing}; }}", 'for try in 1 2 3 4 5 6; do test -z "$(left)" || sleep 5; done; left']

    def _store_again(self, conversions: list[Conversion]) -> Iterator[str]:
        for each in conversions:
            mark = f"{WORKLOAD.group}/storage-version={each.stored}"  # as Kueue's own migration leaves it
            yield self._kubectl("annotate", each.name, "--all", "-A", "--overwrite", mark)
            done = json.dumps({"status": {"storedVersions": [each.stored]}})
            yield self._kubectl("patch", "crd", each.name, "--subresource=status", "--type=merge", "-p", done)

    def _stop(self, programs: list[str]) -> Iterator[str]:
        yield from (self._scale(program, 0) for program in programs)
        for deployment in (self.survey.deployed[program].deployment for program in programs):
            if labels := dig(deployment, "spec", "selector", "matchLabels"):
                yield self._await_end(deployment["metadata"]["namespace"], labels)

    def _scale(self, program: str, replicas: int) -> str:
        meta = self.survey.deployed[program].deployment["metadata"]
        return self._kubectl("-n", meta["namespace"], "scale", f"deployment/{meta['name']}", f"--replicas={replicas}")

    def _await_end(self, namespace: str, labels: dict[str, str]) -> str:
        selector = ",".join(map("=".join, labels.items()))
        live = "--field-selector=status.phase=Running"  # An evicted pod stays until somebody deletes it.
        return self._kubectl("-n", namespace, "wait", "--for=delete", "pods", "-l", selector, live, _TIMEOUT)

    def _patch_crds(self, patch_of: Callable[[Conversion], list[Object]]) -> list[str]:
        alike: dict[str, list[str]] = {}
        for each in self._conversions:
            alike.setdefault(json.dumps(patch_of(each)), []).append(each.name)
        return [self._kubectl("patch", "crd", *names, "--type=json", "-p", patch) for patch, names in alike.items()]

    def _refresh(self) -> Step:
        """Refresh kubectl's cache. `api-resources` does so even when it fails, as when an aggregated API is down."""
        commands = [f"{self._kubectl('api-resources')} > /dev/null || true"] if self._conversions else []
        return Step("Make kubectl forget the versions that it has cached.", commands)

    def _stays(self, obj: Object, release: Release) -> bool:
        """Whether an object of a peer's release holds users' data or rights, or is Pumice's conf."""
        group, meta = api_group_of(obj), obj["metadata"]
        pumice = self.survey.deployed.get(PUMICE)
        conf = pumice.conf_address() if pumice and "conf" not in self.target.values else None
        followed = conf and ("ConfigMap", conf.namespace, conf.name)
        own_roles = {dig(each, "roleRef", "name") for each in release.objects}
        return (
            obj["kind"] in ("CustomResourceDefinition", "Namespace", "PriorityClass")
            or group.endswith((".volcano.sh", WORKLOAD.group))
            or annotations_of(obj).get("helm.sh/resource-policy") == "keep"
            or (obj["kind"] == "ClusterRole" and meta["name"] not in own_roles)
            or followed == (obj["kind"], meta.get("namespace", release.namespace), meta["name"])
        )

    def _delete(self, objects: Iterable[Object], namespace: str = "") -> list[str]:
        names: dict[tuple[str, str], list[str]] = {}
        for obj in objects:
            meta = obj["metadata"]
            names.setdefault((meta.get("namespace") or namespace, _kind(obj)), []).append(meta["name"])
        return [
            self._kubectl(*(("-n", place) if place else ()), "delete", "--ignore-not-found", "--", kind, *some)
            for (place, kind), some in names.items()
        ]

    def _kubectl(self, *words: str) -> str:
        return self._command("kubectl", "--context", words)

    def _helm(self, *words: str) -> str:
        return self._command("helm", "--kube-context", words)

    def _command(self, program: str, context_flag: str, words: Iterable[str]) -> str:
        flags = {"--kubeconfig": self.login.kubeconfig, context_flag: self.login.context}
        return shlex.join([program, *(f"{flag}={value}" for flag, value in flags.items() if value), *words])


def as_shell(steps: Iterable[Step]) -> str:
    return "\n\n".join("\n".join([f"# {step.purpose}", *step.commands]) for step in steps)


def _steps(*steps: Step) -> list[Step]:
    return [step for step in steps if step.commands]


def _kind(obj: Object) -> str:
    return f"{obj['kind'].lower()}.{api_group_of(obj)}".rstrip(".")


def _name(obj: Object) -> str:
    return f"{obj['kind'].lower()}/{obj['metadata']['name']}"


class _BlockDumper(yaml.SafeDumper):
    """Writes the conf as lines that can be edited."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
