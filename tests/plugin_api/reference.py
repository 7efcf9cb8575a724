"""Writes docs/hooks.md and docs/api.md from the docstrings: python -m tests.plugin_api.reference"""

import ast
import inspect
import re
import textwrap
from functools import cache
from pathlib import Path

from pumice import api
from pumice.api import job_kinds, job_plugins, kinds, kueue
from pumice.controllers import integrations
from pumice.hooks import catalog
from pumice.hooks import specs as hookspecs
from pumice.hooks.declaration import VICTIM_FLAGS
from pumice.hooks.workload_specs import Workloads

DOCS = Path(__file__).parents[2] / "docs"
NOTICE = "<!-- Written from the docstrings by `python -m tests.plugin_api.reference`. -->"
MODULES = api, job_plugins, job_kinds, kueue
GROUPS = {
    **{group.__name__: group for group in catalog.GROUPS if group is not Workloads},
    "Kueue Workloads": Workloads,
    "Job plugins": job_plugins.JobHooks,
    "Job kinds": integrations._Hooks,
}
FRAMEWORK_ONLY = {
    "Task": "placement reserved_copy",
    "Node": "tasks_on_node",
    "Job": "share_verdict note_whole try_alone claim verdict setbacks setback paused_until set_back",
    "Nodes": "iterated feasible_of set_feasible",
    "Reason": "by",
    "Session": "settings",
    "Victim": "alone pods quota",
    "Write": "events",
    "JobTask": "policies depends_on partition_policy",
    "VolcanoJob": "meta spec tasks_min_available first_default",
    "LocalQueue": "sampled_at",
    "QuotaQueue": "checks_nodes known_covered unreadable excess pending claimants overdue history charge pool",
    "Reservation": "recorded",
    "Workload": """claim eviction first_in_line identity replaceable reversals borrow_backoff_until
        paused_until setbacks leaving requests overrun""",
}
"""Members that other parts of the framework need, but that plugins are not promised."""

API_INTRODUCTION = """\
Plugins and actions import from `pumice.api` and its submodules, and tests from `pumice.testing`. Only the names and
members on this page are public; anything else may change in any release. The built-in plugins keep to this too.
[plugins.md](plugins.md) is the tutorial, and [hooks.md](hooks.md) lists the hooks.

Amounts (`Resources`) map resource names to integers: CPU in thousandths of a core, all else in whole units.
Times are seconds since 1970.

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
make it, look-alike waiting jobs are tried once. |
| `always_on` | Names of its hooks about victims that `enablePreemptable` and `enableReclaimable` cannot turn off. |
| `instance_name` | If the class has it, it is set to the plugin's name in the conf. |
| `close()` | Called when the conf is replaced. |

An action is a class with `run(self, session)`, and `Args` if it has arguments."""


@cache
def tree(module):
    return ast.parse(inspect.getsource(module))


def definition(thing):
    return next(node for node in tree(inspect.getmodule(thing)).body if getattr(node, "name", "") == thing.__name__)


def signature(function):
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(function.args))
    text = f"{function.name}({arguments}) -> {ast.unparse(function.returns)}"
    return re.sub(r"'([A-Z]\w+)'", r"\1", text).replace("=", " = ")


def hook_specs(group):
    return [node for node in definition(group).body if getattr(node, "decorator_list", None)]


def hooks_page():
    flags = {name: [spec.flag] for name, spec in catalog.SPECS.items() if spec.flag}
    flags |= {name: list(VICTIM_FLAGS.values()) for name, spec in catalog.SPECS.items() if spec.per_action}
    parts = ["# Hooks", NOTICE, inspect.getdoc(hookspecs).partition("\n\n")[2], "The types are in [api.md](api.md)."]
    for title, group in GROUPS.items():
        parts += [f"## {title}", ast.get_docstring(definition(group))]
        for spec in hook_specs(group):
            parts += [f"### `{spec.name}`", f"```python\n{signature(spec)}\n```", ast.get_docstring(spec)]
            if spec.name in flags:
                parts.append(f"Flag: {' or '.join(f'`{flag}`' for flag in flags[spec.name])}.")
    return "\n\n".join(filter(None, parts)) + "\n"


def members(body):
    """The name, spelling and docstring of each thing that a module or class defines."""
    for node, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            yield from (member for member in members(node.body) if member[0] is not None)
        elif isinstance(node, ast.FunctionDef):
            is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
            spelling = f"{node.name}: {ast.unparse(node.returns)}" if is_property else signature(node)
            yield node.name, spelling, ast.get_docstring(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            documented = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            for each in getattr(target, "elts", [target]):
                name = ast.unparse(each).removeprefix("self.")
                kind = f": {ast.unparse(node.annotation)}" if isinstance(node, ast.AnnAssign) else ""
                yield name if name.isidentifier() else None, name + kind, after.value.value if documented else ""


def bullet(spelling, doc):
    code = "`" + re.sub(r"'([A-Z][^']*)'", r"\1", spelling).replace(" ", "\0") + "`"
    text = f"-\0{code} {' '.join((doc or '').split())}"
    return textwrap.fill(text, 120, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False).replace(
        "\0", " "
    )


def origins(module):
    """The module that each name comes from."""
    imports = (node for node in tree(module).body if isinstance(node, ast.ImportFrom))
    return {alias.name: __import__(node.module, fromlist=["_"]) for node in imports for alias in node.names}


def public_members(cls):
    """The spelling and docstring of each, by name."""
    withheld = FRAMEWORK_ONLY.get(cls.__name__, "").split()
    found = members(definition(cls).body)
    return {name: rest for name, *rest in found if name and not name.startswith("_") and name not in withheld}


def value_entry(module, name):
    thing = getattr(module, name)
    if thing is kinds:
        return name, f"{inspect.getdoc(kinds)} " + ", ".join(
            f"`{key}`" for key, value in vars(kinds).items() if isinstance(value, kinds.Kind)
        ) + "."
    found = (each[1:] for each in members(tree(origins(module)[name]).body) if each[0] == name)
    spelling, doc = next(found, (name, inspect.getdoc(thing)))
    return f"{name} = {thing!r}" if isinstance(thing, str) and not doc else spelling, doc


def api_page():
    parts, seen = ["# The plugin API", NOTICE, API_INTRODUCTION], set()
    for module in MODULES:
        parts += [f"## `{module.__name__}`", inspect.getdoc(module) if module is not api else ""]
        classes, others = [], []
        for name in module.__all__:
            thing = getattr(module, name)
            if (name, id(thing)) in seen or thing in GROUPS.values():
                continue
            seen.add((name, id(thing)))
            if inspect.isclass(thing) and thing.__module__.startswith("pumice."):
                bullets = "\n".join(bullet(*each) for each in public_members(thing).values())
                classes += [f"### `{name}`", ast.get_docstring(definition(thing)), bullets]
            else:
                others.append(bullet(*value_entry(module, name)))
        parts += ["\n".join(others), *classes]
    return "\n\n".join(filter(None, parts)) + "\n"


PAGES = {"hooks.md": hooks_page, "api.md": api_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), "utf-8")
