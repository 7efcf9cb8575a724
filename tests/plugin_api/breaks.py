"""Lists what would break a plugin written from a revision's docs: python -m tests.plugin_api.breaks [REVISION]"""

import re
import subprocess
import sys

import click
import griffe

from tests.plugin_api import public_api, reference

RELEASE = "395f828"


def documented_names(page):
    """The path within `pumice` of each name and member on a version of api.md, such as "api.Job.is_whole"."""
    paths, module, owner = set(), None, None
    for marker, name in re.findall(r"^(##|###|-) `([\w.]+)", page, re.MULTILINE):
        if marker == "##":
            module = owner = name.removeprefix("pumice.")
        elif marker == "###":
            paths.add(owner := f"{module}.{name}")
        else:
            paths.add(f"{owner}.{name}")
    return paths


def documented_hooks(page):
    """Each hook on a version of hooks.md, and each argument that it offers, such as "job_order(job)"."""
    found = set()
    for hook, parameters in re.findall(r"^```python\n(\w+)\((.*)\) ->", page, re.MULTILINE):
        found |= {hook, *(f"{hook}({name})" for name in re.findall(r"(\w+):", parameters))}
    return found


def incompatibilities(old, new, documented):
    """griffe's findings between two loads of `pumice`, for the documented paths and the public constructors."""
    for module in public_api.MODULES:
        for name, thing in old[module].members.items():
            thing.public = f"{module}.{name}" in documented
            # Unlike `is_class`, `kind` does not fail for a constant that griffe cannot follow to its definition.
            if thing.public and thing.kind is griffe.Kind.CLASS:
                for member in public_api.resolved(thing).members.values():
                    is_constructor = member.name == "__init__" and name in public_api.CONSTRUCTED[module]
                    member.public = is_constructor or f"{module}.{name}.{member.name}" in documented
        found = griffe.find_breaking_changes(old[module], new[module])
        yield from (click.unstyle(breakage.explain()) for breakage in found if not is_harmless(breakage))


def is_harmless(breakage):
    """A base class is no documented name, and a type alias that becomes a class still serves in annotations."""
    became_a_class = breakage.old_value is griffe.Kind.ATTRIBUTE and breakage.new_value is griffe.Kind.CLASS
    return became_a_class or breakage.kind is griffe.BreakageKind.CLASS_REMOVED_BASE


def main(revision=RELEASE):
    def page(name):
        command = ["git", "show", f"{revision}:docs/{name}"]
        return subprocess.run(command, cwd=public_api.ROOT, stdout=subprocess.PIPE, check=True, encoding="utf-8").stdout

    documented = documented_names(page("api.md"))
    gone = {f"pumice.{path}" for path in documented - documented_names(reference.api_page())}
    gone |= {f"hook {each}" for each in documented_hooks(page("hooks.md")) - documented_hooks(reference.hooks_page())}
    breaks = [f"{name}: no longer documented" for name in sorted(gone)]
    breaks += incompatibilities(public_api.load(revision), public_api.load(), documented)
    print("\n".join(breaks) or f"Nothing that {revision} documents is broken.")
    return bool(breaks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
