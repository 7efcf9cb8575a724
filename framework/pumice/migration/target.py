"""How Pumice is to be set up, so that it does what the programs that it replaces did."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from pumice.controllers.integrations import scope
from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.inspect.conf_checks import Finding
from pumice.inspect.scheduler import Scheduler
from pumice.loading import load_conf, parse_conf
from pumice.loading.source import find_conf, read_file
from pumice.manifests.kinds import Object
from pumice.manifests.programs import KUEUE, PROJECT_OF, PUMICE, VC_CONTROLLERS, VC_SCHEDULER, VC_WEBHOOKS
from pumice.manifests.store import Store
from pumice.migration.conversions import conversions_of
from pumice.migration.kueue_configuration import translate
from pumice.migration.survey import Survey
from pumice.options import Options

PROGRAMS = {"volcano": (VC_SCHEDULER, VC_CONTROLLERS), "vc-scheduler": (VC_SCHEDULER,), "kueue": (KUEUE,)}
"""What each choice of `--replace` stops."""
_CARRIED_FLAGS = ("default-queue", "node-selector", "priority-class")
"""The flags of vc-scheduler, besides its names, that change decisions."""
_VOLCANO_BUILT_IN = """actions: "enqueue, allocate, backfill"
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
"""
"""What vc-scheduler runs without a conf."""


@dataclass
class Target:
    """The set-up after the switch."""

    replaced: list[str]
    """The programs that Pumice stands in for. Some may have stopped, or be gone."""
    scheduler: Scheduler
    conf: Conf
    values: Object
    """The chart's values; for an installed Pumice, only those that change."""
    findings: list[Finding] = field(default_factory=list)

    def dead_webhooks(self, survey: Survey) -> list[Object]:
        """The webhook configurations and APIServices that nothing will answer. Volcano's have their own program."""
        volcanos = VC_SCHEDULER in self.replaced and not survey.runs(VC_WEBHOOKS)
        dead = {"kueue": KUEUE in self.replaced, "volcano": volcanos}
        return [obj for project, objects in survey.webhooks.items() if dead[project] for obj in objects]


def found_projects(survey: Survey) -> Iterator[str]:
    """The projects of which anything but CRDs is left."""
    if survey.deployed.keys() & {VC_SCHEDULER, VC_CONTROLLERS, VC_WEBHOOKS} or "volcano" in survey.webhooks:
        yield "volcano"
    if KUEUE in survey.deployed or "kueue" in survey.webhooks or conversions_of(survey.kueue_crds):
        yield "kueue"


def make_target(survey: Survey, choices: Collection[str], plugins_dir: Path | None) -> Target:
    """`choices` are keys of `PROGRAMS`. What an installed Pumice has already taken over stays as it is."""
    replaced = list(dict.fromkeys(program for choice in sorted(choices, reverse=True) for program in PROGRAMS[choice]))
    pumice, volcano = survey.deployed.get(PUMICE), survey.deployed.get(VC_SCHEDULER)
    had_names = pumice.program.scheduler_names if pumice else []
    had_controllers = set(pumice.program.listed("controllers") if pumice else ())
    text = had_text = survey.confs.get(PUMICE) or read_file(None).decode()
    controllers = had_controllers | {PROJECT_OF[program] for program in replaced if program in PROJECT_OF}
    takes_kueue = "kueue" in controllers - had_controllers
    names = ["pumice", *had_names] if takes_kueue or not pumice else had_names
    scheduler = pumice.scheduler() if pumice else Scheduler()
    findings: list[Finding] = []
    values: Object = {}
    flags: list[str] = []

    if VC_SCHEDULER in replaced:
        names = [*names, *(volcano.program.scheduler_names if volcano else ["volcano"])]
        if volcano and not set(volcano.program.scheduler_names) <= set(had_names):
            scheduler, text = volcano.scheduler(), _volcanos_conf(survey, findings)
            flags += [f"--{flag}={value}" for flag in _CARRIED_FLAGS for value in volcano.program.flag(flag)]
            if "kueue" in had_controllers:
                text = _with_arguments(text, _arguments_in(had_text), findings)
    if takes_kueue:
        text = _with_arguments(text, _kueues_arguments(survey, plugins_dir, findings), findings)

    names = list(dict.fromkeys(names))
    if names != had_names or controllers != had_controllers:
        values["schedulerNames"] = names
        values["controllers"] = {project: project in controllers for project in ("volcano", "kueue")}
    if not pumice:
        values["crds"] = {"volcano": False, "kueue": False}
    if not pumice or text != had_text:
        values |= {"existingConfigMap": "", "conf": text}
        if unknown := _unknown_plugin(text, plugins_dir):
            findings.append(Finding("error", "NotServed", "conf", f"{unknown}. The switch passes that flag"))
            flags.append("--ignore-unknown-plugins")
    if flags:  # Helm replaces a list whole.
        had_flags = survey.releases[PUMICE].values.get("extraArgs") if PUMICE in survey.releases else None
        values["extraArgs"] = list(dict.fromkeys([*(had_flags or ()), *flags]))
    scheduler = replace(
        scheduler, names=tuple(names), uses_kueue="kueue" in controllers, conf=text, conf_source="the new conf"
    )
    return Target(replaced, scheduler, scheduler.load_conf(plugins_dir), values, findings)


def _volcanos_conf(survey: Survey, findings: list[Finding]) -> str:
    if VC_SCHEDULER not in survey.confs and survey.deployed[VC_SCHEDULER].program.flag("scheduler-conf"):
        message = "its conf is not in a ConfigMap, so Volcano's built-in one is used; put yours in the values"
        findings.append(Finding("error", "ConfNotFound", VC_SCHEDULER, message))
    return survey.confs.get(VC_SCHEDULER, _VOLCANO_BUILT_IN)


def _kueues_arguments(survey: Survey, plugins_dir: Path | None, findings: list[Finding]) -> Object:
    if not (kueue := survey.deployed.get(KUEUE)) or (KUEUE not in survey.confs and kueue.program.flag("config")):
        message = "its Configuration is not in a ConfigMap; put its settings in the conf, as docs/kueue.md shows"
        findings.append(Finding("error", "ConfNotFound", "Kueue", message))
        return {}
    frameworks = scope(Store(), load_conf(None, plugins_dir=plugins_dir), Options()).frameworks
    arguments, left_out = translate(survey.confs.get(KUEUE, ""), kueue, frameworks)
    if left_out:
        message = f"these are not served, and are left out: {', '.join(left_out)}"
        findings.append(Finding("warning", "NotServed", "Kueue's Configuration", message))
    return arguments


def _document(text: str) -> Object:
    parse_conf(text, "the scheduler conf", ignore_unknown_plugins=True)
    document: Object = json.loads(json.dumps(find_conf(text, "the scheduler conf").value))  # without YAML's aliases
    return document


def _enqueue_entry(document: Object) -> Object | None:
    return next((each for each in document.get("configurations") or () if each["name"] == "enqueue"), None)


def _arguments_in(text: str) -> Object:
    return (_enqueue_entry(_document(text)) or {}).get("arguments") or {}


def _with_arguments(text: str, arguments: Object, findings: list[Finding]) -> str:
    """The conf with these as more arguments of `enqueue`."""
    if not arguments:
        return text
    document = _document(text)
    if "enqueue" not in map(str.strip, document["actions"].split(",")):
        document["actions"] = f"enqueue, {document['actions']}"
        message = "it gains the action enqueue for Kueue's settings, so PodGroups wait until their minResources fit"
        findings.append(Finding("warning", "EnqueueAdded", "conf", message))
    if not (entry := _enqueue_entry(document)):
        document["configurations"] = [entry := {"name": "enqueue"}, *(document.get("configurations") or ())]
    entry["arguments"] = (entry.get("arguments") or {}) | arguments
    return yaml.safe_dump(document, sort_keys=False)


def _unknown_plugin(text: str, plugins_dir: Path | None) -> str:
    """The error for the first plugin that Pumice lacks. Any other mistake in the conf is raised."""
    parse_conf(text, "the new conf", plugins_dir=plugins_dir, ignore_unknown_plugins=True)
    try:
        parse_conf(text, "the new conf", plugins_dir=plugins_dir)
    except InputError as error:
        return str(error)
    return ""
