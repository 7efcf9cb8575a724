"""The built-in job plugins, which a Volcano Job asks for in `spec.plugins`."""

from typing import Annotated

from msgspec import Meta

Port = Annotated[int, Meta(ge=1, le=65535)]
