"""Writes docs/hooks.md and docs/api.md from the docstrings: python -m tests.plugin_api.reference"""

import inspect
import textwrap

from pumice.api import job_plugins, kinds
from pumice.controllers.integrations.installed_kinds import JobKindHooks
from pumice.hooks import catalog
from pumice.hooks import specs as hookspecs
from pumice.hooks.declaration import IGNORED, VICTIM_FLAGS
from pumice.hooks.workload_specs import Workloads
from tests.plugin_api.public_api import (
    CONSTRUCTED,
    MODULES,
    ROOT,
    constructor,
    exports,
    load,
    public_members,
    sentence,
    spelling,
)

DOCS = ROOT / "docs"
NOTICE = "<!-- Written from the docstrings by `python -m tests.plugin_api.reference`. -->"
GROUPS = {
    **{group.__name__: group for group in catalog.GROUPS if group is not Workloads},
    "Kueue Workloads": Workloads,
    "Job plugins": job_plugins.JobHooks,
    "Job kinds": JobKindHooks,
}

HOOKS_INTRODUCTION = """\
Each hook of the scheduler lists the rule that combines the plugins' answers, the answers that it allows, and the flag
of a plugin's entry in the conf that turns it off. A hook fails if it raises or gives any other answer; the failure is
logged and counted. The types are in [api.md](api.md)."""

API_INTRODUCTION = """\
Plugins and actions import from `pumice.api` and its submodules, and tests from `pumice.testing`. Only the names and
members on this page are public; anything else may change in any release. The built-in plugins keep to this too.
[plugins.md](plugins.md) is the tutorial, and [hooks.md](hooks.md) lists the hooks.

Amounts (`Resources`) map resource names to integers: CPU in thousandths of a core, all else in whole units.
Times are seconds since 1970. A class that a plugin may instantiate shows its constructor.

## A plugin's class

| Member | Meaning |
| --- | --- |
| `@hookimpl` methods | Its hooks. |
| `class Args(Arguments)` | Its arguments, passed to `__init__(self, args)`. `Args.ignored` lists keys that are \
accepted with a warning. |
| `watches` | Kinds, such as `kinds.CONFIG_MAP`, for `session.objects` and `object_changed`. The scheduler needs the \
right to list and watch them. |
| `treats_alike = True` | A promise that its hooks about jobs depend only on a job's namespace, queue, priority, \
minimums, `volcano.sh/` annotations and tasks' shapes, and never favour the younger of two such jobs. If all plugins \
make it, equivalent waiting jobs are tried once. |
| `stable_job_order = True` | A promise that its `job_order` for a job changes only when that job does. If all that \
order jobs make it, a long backlog is not sorted anew for each pod that ends. |
| `shifting_job_order = True` | Its `job_order` for a job can grow while other jobs start, so it is asked again just \
before the job's turn. |
| `grants_by_queue = True` | A promise that its `may_grant` judges a job that has yet to start only by its queue and \
priority. If all that have the hook make it, one job that has nobody to evict spares the others their turn. |
| `managed_pods` | A `ManagedPods`. Its hooks are asked [only about those pods](plugins.md#only-some-pods) and their \
jobs. |
| `device_resources` | Names of resources. The [hooks for devices](hooks.md#devices) are asked about the pods that \
request one, as they are about those with resource claims. |
| An attribute that holds a `Feed` or a `State` | A value that is fetched in the background, or one that outlasts \
restarts. An action may have them too. |
| `always_on` | Names of its hooks about victims that `enablePreemptable` and `enableReclaimable` cannot turn off. |
| `adds_grants` | Its `grant_victim` never makes its tier the one that decides. Its grants are added to that tier's. |
| `instance_name` | If the class has it, it is set to the plugin's name in the conf. |
| `close()` | Called when the conf is replaced. |

An action is a class with `run(self, session)`, and `Args` if it has arguments. It can promise `treats_alike` too,
if what it does with a waiting job depends on nothing else."""


def definition(group):
    return load()[f"{group.__module__.removeprefix('pumice.')}.{group.__name__}"]


def hook_specs(group):
    return [each for each in definition(group).functions.values() if each.decorators]


def declaration(spec):
    """What the scheduler's declaration of a hook says, as a list."""
    flags = VICTIM_FLAGS.values() if spec.per_action else filter(None, [spec.flag])
    answers = spec.answer is not IGNORED
    facts = {
        "Rule": spec.rule.description,
        "Answer": answers and f"{spec.answer.description}.",
        "A failure counts as": answers and f"{spec.safe.value}.",
        "Flag": " or ".join(f"`{flag}`" for flag in flags),
    }
    return "\n".join(f"- {label}: {text}" for label, text in facts.items() if text)


def hooks_page():
    parts = ["# Hooks", NOTICE, inspect.getdoc(hookspecs).partition("\n\n")[2], HOOKS_INTRODUCTION]
    for title, group in GROUPS.items():
        parts += [f"## {title}", sentence(definition(group))]
        for hook in hook_specs(group):
            parts += [f"### `{hook.name}`", code_block(spelling(hook)), sentence(hook)]
            if group in catalog.GROUPS:
                parts.append(declaration(catalog.SPECS[hook.name]))
    return page(parts)


def page(paragraphs):
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def code_block(code):
    return f"```python\n{code}\n```"


def bullet(code, text):
    """One item of a list, wrapped anywhere but in `code`."""
    unbreakable = f"- `{code}`".replace(" ", "\0")
    line = f"{unbreakable} {' '.join(text.split())}"
    wrapped = textwrap.fill(line, 120, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return wrapped.replace("\0", " ")


def entries():
    """For each public module, the things that api.md describes under it: all that no earlier module exports."""
    seen = {definition(group).path for group in GROUPS.values()}
    for module in MODULES:
        things = [thing for thing in exports(module).values() if thing.path not in seen]
        seen |= {thing.path for thing in things}
        yield module, things


def value_entry(thing):
    if thing.is_module:
        names = ", ".join(f"`{name}`" for name, value in vars(kinds).items() if isinstance(value, kinds.Kind))
        return bullet(thing.name, f"{sentence(thing)} {names}.")
    return bullet(spelling(thing), sentence(thing))


def class_entry(module, cls):
    bases = [base.name for base in cls.resolved_bases if any(base in exports(each).values() for each in MODULES)]
    return [
        f"### `{cls.name}`",
        code_block(constructor(cls)) if cls.name in CONSTRUCTED[module] else "",
        sentence(cls),
        *(f"It also has the members of `{base}`." for base in bases),
        "\n".join(bullet(spelling(member), sentence(member)) for member in public_members(cls)),
    ]


def api_page():
    parts = ["# The plugin API", NOTICE, API_INTRODUCTION]
    for module, things in entries():
        parts += [f"## `pumice.{module}`", sentence(load()[module]) if module != "api" else ""]
        parts.append("\n".join(value_entry(thing) for thing in things if not thing.is_class))
        parts += [paragraph for thing in things if thing.is_class for paragraph in class_entry(module, thing)]
    return page(parts)


PAGES = {"hooks.md": hooks_page, "api.md": api_page}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (DOCS / name).write_text(write(), "utf-8")
