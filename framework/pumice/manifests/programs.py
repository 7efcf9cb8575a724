"""Recognises Pumice, Volcano and Kueue in a pod's spec, and says which of them would do Pumice's work a second time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pumice.manifests.kinds import Object
from pumice.options import Options

PUMICE, VC_SCHEDULER, VC_CONTROLLERS, KUEUE = "pumice", "vc-scheduler", "vc-controller-manager", "kueue"
VC_WEBHOOKS = "vc-webhook-manager"
_NAMES = re.compile(rf"{VC_SCHEDULER}|{VC_CONTROLLERS}|{VC_WEBHOOKS}|^{KUEUE}(?=(-rhel\d+)?([:@ ]|$))|{PUMICE}")
_DEFAULT_SCHEDULER_NAME = {PUMICE: "pumice", VC_SCHEDULER: "volcano"}
PROJECT_OF = {VC_CONTROLLERS: "volcano", KUEUE: "kueue"}
"""What `--controllers` calls the work of each program."""


class Program(NamedTuple):
    """A container that runs Pumice, Kueue, or Volcano's scheduler, controllers or webhooks."""

    name: str
    container: Object

    def flag(self, name: str) -> list[str]:
        """Each value that the command line gives this flag; "true" for a switch."""
        words, values = _words(self.container), []
        for word, following in zip(words, [*words[1:], ""], strict=False):
            flag, equals, value = word.partition("=")
            if flag in (f"-{name}", f"--{name}"):
                values.append(value if equals else "true" if following[:1] in ("", "-") else following)
        return values

    def listed(self, name: str) -> list[str]:
        """As `flag`, for a flag that takes several values with commas between them."""
        return [part.strip() for value in self.flag(name) for part in value.split(",") if part.strip()]

    @property
    def scheduler_names(self) -> list[str]:
        """The values of `schedulerName` whose pods it places."""
        default = _DEFAULT_SCHEDULER_NAME.get(self.name)
        return (self.flag("scheduler-name") or [default]) if default else []

    def shared_work(self, options: Options) -> str:
        """What this program of Volcano or Kueue and a Pumice with these options would both do; empty if nothing."""
        if self.name == VC_SCHEDULER and (names := options.scheduler_names.intersection(self.scheduler_names)):
            return f"schedules the pods that name {min(names)}"
        if (project := PROJECT_OF.get(self.name, "")) in options.controllers:
            return f"does the work of --controllers={project}"
        return ""


def programs_in(pod_spec: Object) -> Iterator[Program]:
    """Judged by each container's image and command, since names and labels differ from one installer to the next."""
    for container in pod_spec.get("containers") or ():
        words = _words(container)
        found = _NAMES.search(" ".join([container.get("image", "").rpartition("/")[2], *words[:3]]))
        if found and (found[0] != PUMICE or "run" in words):
            yield Program(found[0], container)


def _words(container: Object) -> list[str]:
    return [*(container.get("command") or ()), *(container.get("args") or ())]
