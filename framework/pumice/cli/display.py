"""Text and tables for a person. What users wrote gets to the terminal only through `text`."""

from collections.abc import Iterable
from typing import Any

import click
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from pumice.cli.common import console, printable
from pumice.model.resources import CPU, quantity

STATE_STYLES = {"Running": "green", "Admitted": "green", "Partial": "yellow", "Waiting": "yellow", "Finished": "dim"}


def text(words: object, style: str = "") -> Text:
    return Text(printable(str(words)).replace("\n", " "), style)


def table(*headers: str) -> Table:
    """As kubectl prints one. A header that starts with ">" is of a column of numbers."""
    made = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        made.add_column(text(header.removeprefix(">")), justify=justify, overflow="fold", no_wrap=justify == "right")
    return made


def show(parts: Iterable[RenderableType]) -> None:
    terminal = console()
    with terminal.capture() as capture:
        for part in parts:
            terminal.print(part)
    click.echo("\n".join(line.rstrip() for line in capture.get().rstrip().split("\n")))


def amount(resource: str, value: int | None) -> str:
    """Rounded for reading, where Kubernetes' exact spelling would be long."""
    if value is None:
        return "-"
    if resource == CPU:
        return f"{value / 1000:.3f}".rstrip("0").rstrip(".")
    exact = quantity(resource, value)
    if len(exact) > 6 and quantity(resource, 1024) != "1024":
        suffix, size = next(
            ((unit, 2**bits) for unit, bits in (("Ti", 40), ("Gi", 30)) if value >= 2**bits), ("Mi", 2**20)
        )
        return f"{value / size:.1f}{suffix}"
    return exact


def some(names: Iterable[str], most: int = 3) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")


def cost_and_choice(lost: str, choice: str) -> str:
    """What an eviction cost and why it chose this victim, as sentences. Either may be empty."""
    sentences = (lost and f"It loses {lost}.", choice and f"{choice[0].upper()}{choice[1:]}.")
    return " ".join(filter(None, sentences))
