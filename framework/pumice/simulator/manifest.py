"""An object of the input, with its place in the user's file."""

from dataclasses import dataclass

from pumice.documents import Document
from pumice.manifests.kinds import Object


@dataclass(frozen=True, slots=True)
class Manifest:
    """An object, and where the user wrote it."""

    obj: Object
    document: Document | None = None
    path: tuple[str | int, ...] = ()
    if_absent: bool = False
    """Apply the object only if none of its name exists, as for the queues that a trace names."""

    def place(self, *path: str | int) -> str:
        """The start of a message about the value at this path: "jobs.yaml:12: Job train"."""
        meta = self.obj.get("metadata")
        name = (meta.get("name") or meta.get("generateName")) if isinstance(meta, dict) else None
        title = f"{self.obj.get('kind') or 'object'} {name or ''}"[:120].strip()
        return f"{self.document.place(*self.path, *path)}: {title}" if self.document else title
