"""`pumice queues`."""

import contextlib
import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click
from rich.text import Text

from pumice.cli import inspect_common
from pumice.cli.common import console, output_option, warn
from pumice.cli.display import amount, show, some, text
from pumice.errors import InputError, did_you_mean
from pumice.inspect.inputs import Inputs
from pumice.inspect.inspection import Inspection
from pumice.inspect.queues import Amounts, QueueView, queue_tree
from pumice.inspect.sources import Source

_BAR = 16
_LEGEND = "█ used  ▓ borrowed  ▒ unused guarantee  ░ unused share  · room up to the limit"


@click.command("queues")
@click.argument("name", required=False)
@click.option("-w", "--watch", is_flag=True, help="Print the tree again whenever it changes.")
@inspect_common.namespace_option
@inspect_common.all_namespaces_option
@inspect_common.files_option
@inspect_common.conf_option
@output_option
@inspect_common.with_source
def command(
    source: Source, name: str | None, watch: bool, namespace: str | None, all_namespaces: bool, output: str
) -> None:
    """Show the queue tree, or the part below NAME, with use against guarantee, share and limit.

    Queues belong to no namespace. With -n, only that namespace's jobs are listed.
    """
    if watch and any(str(path) == "-" for path in source.files):
        raise InputError("--watch cannot read standard input again; name a file")
    screen = _Screen(name, None if all_namespaces else namespace, output)
    if not watch:
        screen.update(source.read())
        return
    with contextlib.suppress(KeyboardInterrupt):
        source.follow(screen.update, screen.report_problem)


@dataclass
class _Screen:
    """Prints the queue tree each time that it changes. Neither a tree nor a problem is printed twice in a row."""

    name: str | None
    namespace: str | None
    output: str
    shown: list[QueueView] | None = None
    problem: str = ""

    def update(self, inputs: Inputs) -> None:
        if self.shown is None:
            inspect_common.warn_about(inputs)
        else:
            gc.collect()  # the last simulation; `spare_the_collector` would let them pile up
        try:
            tree = _tree(inputs, self.name, self.namespace)
        except InputError as error:
            if self.shown is None:
                raise
            self.report_problem(str(error))
            return
        if tree != self.shown or self.problem:
            if self.shown is not None:
                console().clear() if self.output == "table" and console().is_terminal else click.echo()
            _print(inputs, tree, self.output)
        self.shown, self.problem = tree, ""

    def report_problem(self, problem: str) -> None:
        if problem != self.problem:
            warn(problem)
        self.problem = problem


def _tree(inputs: Inputs, name: str | None, namespace: str | None) -> list[QueueView]:
    inspection = Inspection(inputs)
    with contextlib.closing(inspection.simulation):
        tree = queue_tree(inspection)
    every = [view for _, _, view in _walk(tree)]
    for view in every if namespace else ():
        for keys in (view.running, view.waiting):
            keys[:] = [key for key in keys if key.startswith(f"{namespace}/")]
    if name is None:
        return tree
    name = name.rpartition("/")[2]
    if not (chosen := [view for view in every if view.name == name]):
        raise InputError(f"there is no queue {name[:80]!r}{did_you_mean(name, [view.name for view in every])}")
    return chosen


def _walk(views: Sequence[QueueView], indent: str | None = None) -> Iterator[tuple[str, str, QueueView]]:
    """Each queue, with the branches to draw on its first line and on its others."""
    for view in views:
        last = view is views[-1]
        first, rest = (
            ("", "") if indent is None else (indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  "))
        )
        yield first, rest + "│" * bool(view.children), view
        yield from _walk(view.children, rest)


def _print(inputs: Inputs, tree: list[QueueView], output: str) -> None:
    if output == "json":
        inspect_common.answer_in_json(inputs, {"queues": tree})
        return
    show([*_lines(tree, console().width), "", Text(_LEGEND, "dim"), inspect_common.footer(inputs)])


def _lines(tree: list[QueueView], width: int) -> Iterator[Text]:
    """Notes go beside their row where the terminal is wide enough, and else below it."""
    header = [Text(title, "bold") for title in ("QUEUE", "RESOURCE", "", "USED", "GUARANTEE", "SHARE", "LIMIT")]
    rows = [(header, "", Text()), *_rows(tree)]
    widths = [max(cells[column].cell_len for cells, _, _ in rows) for column in range(len(header))]
    shown = [column for column in range(len(header)) if any(cells[column].plain != "-" for cells, _, _ in rows[1:])]
    beside = sum(widths[column] + 2 for column in shown) + max(notes.cell_len for _, _, notes in rows) <= width
    for cells, branches, notes in rows:
        for column, cell in enumerate(cells):
            cell.align("left" if column < 3 else "right", widths[column])
        yield Text("  ").join([*(cells[column] for column in shown), *[notes] * beside])
        if notes and not beside:
            yield Text.assemble((branches.ljust(widths[0] + 2), "dim"), notes)


def _rows(tree: list[QueueView]) -> Iterator[tuple[list[Text], str, Text]]:
    """The cells of each row, the branches that pass below it, and its notes."""
    for first, rest, view in _walk(tree):
        kind = f" ({view.kind})" * (view.kind != "Queue")
        title, notes = Text.assemble((first, "dim"), text(view.name, "bold"), (kind, "dim")), list(_notes(view))
        if not view.resources:
            yield [title, Text(), Text(), *(Text("-") for _ in range(4))], rest, Text("; ").join(notes)
        for each in view.resources:
            name = text(f"{each.resource} ({each.flavor})" if each.flavor else each.resource)
            figures = (text(amount(each.resource, n)) for n in (each.used, each.guarantee, each.share, each.limit))
            yield [title, name, _bar(each), *figures], rest, Text("; ").join([*_loan(each), *notes])
            title, notes = Text(rest, "dim"), []


def _notes(view: QueueView) -> Iterator[Text]:
    if view.problem:
        yield text(view.problem, "red")
    if view.waiting:
        names = "" if view.children else ": " + some((key.partition("/")[2] for key in view.waiting), 2)
        yield text(f"{len(view.waiting):,} waiting{names}", "yellow")


def _loan(each: Amounts) -> list[Text]:
    lenders = [f"{amount(each.resource, lent)} from {name}" for name, lent in each.borrowed_from.items()]
    if rest := each.borrowed - sum(each.borrowed_from.values()):
        lenders.append(f"{amount(each.resource, rest)}{' more' * bool(lenders)}")
    return [text(f"borrows {some(lenders)}", "magenta")] if each.borrowed else []


def _bar(each: Amounts) -> Text:
    if (each.guarantee, each.share, each.limit) == (None, None, None):
        return Text()  # with nothing to measure against, any use would look full
    share = each.used if each.share is None else each.share
    guarantee, limit = each.guarantee or 0, each.limit or 0
    whole = max(each.used, share, guarantee, limit, 1)
    bar = Text()
    for end, cell, style in (
        (min(each.used, share), "█", "green"),
        (each.used, "▓", "magenta"),
        (guarantee, "▒", "cyan"),
        (share, "░", "dim"),
        (limit, "·", "dim"),
    ):
        bar.append(cell * (max(round(_BAR * end / whole), end > 0) - len(bar)), style)
    return bar
