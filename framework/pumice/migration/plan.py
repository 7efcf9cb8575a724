"""The answer of `pumice migrate`."""

import os
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pumice.cluster.credentials import Login
from pumice.errors import InputError
from pumice.inspect.conf_checks import Finding
from pumice.inspect.live import Reader
from pumice.manifests.kinds import Object
from pumice.manifests.programs import PUMICE
from pumice.migration import obstacles
from pumice.migration.scripts import Scripts, Step
from pumice.migration.survey import read_survey
from pumice.migration.target import Target, found_projects, make_target

_NO_IMAGE = "REGISTRY/pumice"
_SEVERITIES = ("error", "warning", "step")


@dataclass(frozen=True)
class Request:
    """The options of `pumice migrate`."""

    kubeconfig: str | None
    context: str | None
    choices: Collection[str]
    """What to replace; if empty, all that is found."""
    namespaces: Collection[str]
    chart: str
    image: str | None
    plugins_dir: Path | None
    to_save: bool
    """The commands are to be run as they are, so they may hold no placeholder."""


@dataclass(frozen=True)
class Plan:
    """docs/migrating.md describes each field."""

    source: str
    replaces: list[str]
    findings: list[Finding]
    conf: str
    values: Object
    switch: list[Step]
    back: list[Step]
    retire: list[Step]


def make_plan(request: Request) -> Plan:
    login = Login(request.kubeconfig, request.context)
    survey = read_survey(login, request.namespaces)
    source, found = f"the cluster at {survey.server}", list(found_projects(survey))
    for choice in request.choices:
        if (project := "kueue" if choice == "kueue" else "volcano") not in found:
            raise InputError(f"--replace {choice}: {project.title()} is not installed in {source}")
    if not found:
        return Plan(source, [], [], "", {}, [], [], [])
    target = make_target(survey, request.choices or found, request.plugins_dir)
    findings = [*target.findings, *obstacles.in_installation(survey, target), *_in_objects(request, target)]
    findings.sort(key=lambda each: _SEVERITIES.index(each.severity))
    lacks_image = not request.image and PUMICE not in survey.deployed
    if lacks_image and request.to_save:
        raise InputError("--save needs --image; docs/install.md shows how to build one")
    if request.kubeconfig:  # The scripts run in their own folder.
        login = replace(login, kubeconfig=os.path.abspath(request.kubeconfig))
    chart = os.path.abspath(request.chart) if os.path.exists(request.chart) else request.chart
    scripts = Scripts(survey, target, login, chart, _image_values(_NO_IMAGE if lacks_image else request.image))
    steps = scripts.switch(), scripts.back(), scripts.retire()
    return Plan(source, target.replaced, findings, target.scheduler.conf or "", target.values, *steps)


def _in_objects(request: Request, target: Target) -> list[Finding]:
    warnings: list[str] = []
    try:
        reader = Reader(request.kubeconfig, request.context, warnings)
        objects = reader.objects(target.scheduler.kinds(target.conf), obstacles.ONLY_IN_VOLCANO)
    except InputError as error:  # A dead conversion webhook does this, and the steps are then needed most.
        return [Finding("error", "Unreadable", "cluster", f"jobs and queues were not checked: {error}")]
    unread = [Finding("warning", "Unreadable", "cluster", warning) for warning in warnings]
    return [*unread, *obstacles.in_objects(objects, target, time.time())]


def _image_values(image: str | None) -> Object:
    if not image:
        return {}
    repository, colon, tag = image.rpartition(":")
    return {"repository": repository, "tag": tag} if colon and "/" not in tag else {"repository": image}
