"""What `pumice plugins new` writes."""

import keyword
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from pumice.errors import InputError
from pumice.loading.catalog import PLUGINS, installed


def write_package(name: str, parent: Path) -> Path:
    """A package with one plugin, its test and a conf, in a new folder of `parent`."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or len(name) > 63:
        raise InputError(f"{name[:70]!r} cannot name a plugin; use up to 63 small letters, digits and dashes")
    if name in installed(PLUGINS):
        raise InputError(f"a plugin named {name!r} is already installed; choose another name")
    words = re.split("[-_]", name)
    cls = "".join(word.capitalize() for word in words)
    if keyword.iskeyword(cls) or cls in ("Arguments", "Node"):
        cls += "Plugin"
    module = "_".join(["pumice", *words, "plugin"] if words[0] in ("plugins", "pumice") else ["pumice", *words])
    folder = parent / name
    try:
        folder.mkdir(parents=True)
        for template in (files(__package__) / "template").iterdir():
            text = Template(template.read_text("utf-8")).substitute(name=name, module=module, cls=cls)
            (folder / template.name.removesuffix(".in").replace("MODULE", module)).write_text(text, "utf-8")
    except FileExistsError:
        raise InputError(f"{folder} exists already; choose another name, or move it away") from None
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    return folder
