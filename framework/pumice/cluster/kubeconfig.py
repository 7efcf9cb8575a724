"""Kubeconfig files, merged and checked as kubectl does it."""

import base64
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import yaml
from msgspec import Struct, field

from pumice.cluster.exec_plugins import ExecPlugin
from pumice.errors import InputError, did_you_mean
from pumice.manifests.kinds import Object
from pumice.manifests.meta import typed

Headers = tuple[tuple[str, str], ...]
"""Names and values. A name may come several times."""


class Entry(NamedTuple):
    """A cluster, a user or a context."""

    fields: Object
    file: Path
    """Where it was found. Its relative paths start beside this file."""
    place: str


class Context(NamedTuple):
    """The chosen context, with its cluster and its user."""

    name: str
    namespace: str
    cluster: Entry
    user: Entry | None
    """None if the context names a user that is not there."""


class User(Struct, rename="kebab"):
    """The fields of a user that say who it is."""

    token: str = ""
    token_file: str = field(name="tokenFile", default="")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    auth_provider: dict[str, Any] | None = None
    plugin: ExecPlugin | None = field(name="exec", default=None)
    as_user: str = field(name="as", default="")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}

    @classmethod
    def read(cls, entry: Entry) -> "User":
        user = typed(entry.fields, cls, entry.place)
        if (user.token or user.token_file) and (user.username or user.password):
            raise InputError(f"{entry.place}: it has both a token and a username or password")
        if user.plugin and user.auth_provider:
            raise InputError(f"{entry.place}: it has both exec and auth-provider")
        if not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra):
            raise InputError(f"{entry.place}: as-uid, as-groups and as-user-extra need a user in `as`")
        return user

    def authorization(self, folder: Path) -> str:
        """The header for its token or its password; empty if it has neither. A token file goes before a token."""
        if self.username:
            return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        token = self.token.strip()
        if self.token_file:
            try:
                token = (folder / self.token_file).read_text().strip() or token
            except OSError:
                if not token:
                    raise
            if not token:
                raise InputError(f"the token file {self.token_file} is empty")
        return f"Bearer {token}" if token else ""

    def impersonation(self) -> Headers:
        headers = [("Impersonate-User", self.as_user), ("Impersonate-Uid", self.as_uid)]
        headers += [("Impersonate-Group", group) for group in self.as_groups]
        for key, values in self.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        return tuple((name, value) for name, value in headers if value)


def read_context(files: list[str], name: str | None) -> Context:
    """The context of this name, or else the current one. Of several files, the first to say a thing wins."""
    sections: dict[str, dict[str, Entry]] = {"cluster": {}, "context": {}, "user": {}}
    for file in files:
        with open(file, "rb") as stream:  # PyYAML tells UTF-8 from UTF-16
            config = yaml.safe_load(stream) or {}
        name = name or config.get("current-context")
        for section, entries in sections.items():
            for entry in config.get(f"{section}s") or ():
                fields = {key: value for key, value in (entry.get(section) or {}).items() if value not in (None, "")}
                entries.setdefault(entry["name"], Entry(fields, Path(file).absolute(), f"{section}s[{entry['name']}]"))

    def find(section: str, wanted: str) -> Entry:
        if wanted not in sections[section]:
            raise InputError(f"there is no {section} {wanted!r}{did_you_mean(wanted, sections[section])}")
        return sections[section][wanted]

    if not name:
        raise InputError("no context is current; choose one with --context")
    context = find("context", name)
    user = sections["user"].get(context.fields["user"]) if "user" in context.fields else context._replace(fields={})
    namespace = str(context.fields.get("namespace", "default"))
    return Context(name, namespace, find("cluster", context.fields.get("cluster", "")), user)
