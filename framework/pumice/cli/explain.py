"""`pumice explain`."""

from collections import Counter
from collections.abc import Iterator

import click
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pumice.cli import inspect_common
from pumice.cli.common import output_option
from pumice.cli.display import STATE_STYLES, amount, cost_and_choice, show, some, table, text
from pumice.cli.waiting_text import kept_out, own_reservation, start_time
from pumice.inspect.evictions import PastEviction
from pumice.inspect.explanation import Explanation, HistoryEntry, UnlentQuota, explain
from pumice.inspect.inspection import Inspection
from pumice.inspect.lookup import find_job
from pumice.inspect.shortage import Holder
from pumice.inspect.sources import Source
from pumice.model.lost_work import Account
from pumice.model.resources import describe
from pumice.model.values import format_duration
from pumice.report.figures import counted

_MOST_HOLDERS = 5
_STATES = {
    "Waiting": "is waiting",
    "Partial": "is running in part",
    "Running": "is running",
    "Admitted": "has its quota",
    "Finished": "has finished",
    "Idle": "has nothing to run",
    "Gone": "is gone",
}


@click.command("explain")
@click.argument("job")
@click.argument("name", required=False)
@inspect_common.namespace_option
@inspect_common.all_namespaces_option
@inspect_common.files_option
@inspect_common.conf_option
@click.option("--no-suggestions", is_flag=True, help="Try no changes in the simulator.")
@output_option
@inspect_common.with_source
def command(
    source: Source,
    job: str,
    name: str | None,
    namespace: str | None,
    all_namespaces: bool,
    no_suggestions: bool,
    output: str,
) -> None:
    """Say why a job waits or was evicted, and what would let it start.

    JOB is NAME, KIND/NAME or KIND NAME. A pod, a PodGroup or a Workload stands for the job that it is part of. Nothing
    is changed in the cluster.
    """
    inputs = inspect_common.read(source)
    inspection = Inspection(inputs)
    key = find_job(
        inspection, f"{job}/{name}" if name else job, None if all_namespaces else namespace or inputs.namespace
    )
    answer = explain(inspection, key, suggest=not no_suggestions)
    if output == "json":
        inspect_common.answer_in_json(inputs, answer)
        return
    sections = Table.grid(padding=(1, 2))
    sections.add_column(style="bold", no_wrap=True)
    sections.add_column(overflow="fold")
    for title, parts in _sections(answer):
        if parts:
            sections.add_row(title, Group(*(text(part) if isinstance(part, str) else part for part in parts)))
    show([_headline(answer), "", *([sections, ""] if sections.rows else ()), inspect_common.footer(inputs)])


def _headline(answer: Explanation) -> Text:
    state = text(_STATES[answer.state], STATE_STYLES.get(answer.state, ""))
    facts = [f"queue {answer.queue}"] if answer.queue else []
    facts += [f"priority {answer.priority}"] if answer.priority is not None else []
    facts += [f"{counted(answer.running, 'pod')} running", *[f"{answer.pending:,} waiting"] * bool(answer.pending)]
    return Text.assemble(text(f"{answer.kind} {answer.job} ", "bold"), state, text(f": {', '.join(facts)}."))


def _sections(answer: Explanation) -> Iterator[tuple[str, list[RenderableType]]]:
    if answer.imminent:
        yield (
            "Next",
            [f"Pumice would now {answer.imminent}.", "If that does not happen, see that a scheduler is running."],
        )
    yield "Lost", list(_lost(answer))
    yield "Broken", list(_broken(answer))
    if cause := answer.cause:
        why = text(_sentence(cause.message), "bold")
        why.append_text(text(f" ({cause.plugin})" if cause.plugin else "", "not bold dim"))
        yield "Why", [why, *["It could not start even if nothing else ran."] * cause.permanent]
    elif answer.nodes:
        yield "Nodes", [some((f"{name} ({counted(pods, 'pod')})" for name, pods in answer.nodes.items()), 8)]
    yield "Kept out by", list(kept_out(answer))
    yield "Reserved for it", list(own_reservation(answer))
    yield "Cannot evict", [f"{action}: {why.message}" for action, why in answer.cannot_evict.items()]
    yield "Evicted", [_past_eviction(eviction) for eviction in answer.evictions]
    yield "Pods", list(_gang(answer))
    if answer.ruled_out:
        nodes = table("", "")
        for why_not, number in Counter(answer.ruled_out).most_common():
            nodes.add_row(f"{number:,} of {answer.node_count:,}", text(why_not))
        yield "Nodes ruled out", [nodes]
    yield "Quota", list(_quota(answer))
    yield "Held by", list(_holders(answer))
    if line := answer.line:
        place = f"Place {line.place:,} of {line.length:,} in queue {line.queue}"
        more = f" and {line.place - 1 - len(line.ahead):,} more" if line.place - 1 > len(line.ahead) else ""
        behind = f", behind {', '.join(line.ahead)}{more}" if line.ahead else ""
        yield "In line", [f"{place}{behind}.{' The queue is StrictFIFO: nobody passes the first.' * line.strict}"]
    yield "Goes later", [f"{each.plugin}: {each.message}" for each in answer.order]
    yield "History", list(_history(answer))
    yield "What would help", list(_suggestions(answer))
    yield "Should start", list(start_time(answer))


def _lost(answer: Explanation) -> Iterator[RenderableType]:
    for each in answer.lost_nodes:
        if each.problem:
            yield f"Node {each.node} {each.problem}."
        if each.stuck_pods:
            fix = "the node is back, deleted, or tainted node.kubernetes.io/out-of-service"
            until = f" They go once {fix}." if each.problem else ""
            yield f"Pods that count as lost, but are still on {each.node}: {some(each.stuck_pods)}.{until}"


def _broken(answer: Explanation) -> Iterator[RenderableType]:
    if broken := answer.broken:
        short = broken.has < broken.needs
        yield (
            f"It has {broken.has:,} of the {broken.needs:,} pods of its minimum."
            if short
            else "It lacks the minimum of a role or a subgroup."
        )
        if broken.lets_go_in_seconds is None:
            yield f"It keeps its other pods: {broken.stays_because}."
        else:
            gain = "if it could start whole elsewhere, or another job could use their room"
            yield f"Unless it heals within {format_duration(broken.lets_go_in_seconds)}, its other pods go {gain}."


def _past_eviction(eviction: PastEviction) -> str:
    when = "" if eviction.seconds_ago is None else f" ({format_duration(eviction.seconds_ago)} ago)"
    named = eviction.claimant is None or eviction.claimant in eviction.reason
    why = _sentence(f"{eviction.reason}{'' if named else f', for {eviction.claimant}'}{when}")
    return f"{why} {cost_and_choice(eviction.lost, eviction.choice)}".rstrip()


def _history(answer: Explanation) -> Iterator[RenderableType]:
    if answer.history:
        timed = any(entry.seconds_ago is not None for entry in answer.history)
        rows = table(*[">"] * timed, "")
        rows.show_header = False
        for entry in answer.history:
            rows.add_row(*[text(f"{format_duration(entry.seconds_ago or 0)} ago", "dim")] * timed, text(_event(entry)))
        yield rows


def _event(entry: HistoryEntry) -> str:
    words = [entry.event, f"({entry.code})" if entry.code else "", counted(entry.pods, "pod") if entry.pods else ""]
    if entry.event == "claimed":
        words = [f"claimed room for {counted(entry.pods, 'pod')}" if entry.pods else "claimed quota"]
    elif entry.claimant and not entry.message:
        words.append(f"for {entry.claimant}")
    return " ".join(filter(None, words)) + (f": {Account(entry.message, entry.lost)}" if entry.message else "")


def _sentence(message: str) -> str:
    """A field's name, such as spec.podSets, keeps its case."""
    is_word = message.partition(" ")[0].replace("'", "").isalpha()
    return (f"{message[:1].upper()}{message[1:]}" if is_word else message).rstrip(".") + "."


def _gang(answer: Explanation) -> Iterator[RenderableType]:
    if answer.gang and answer.gang.needed > 1:
        yield f"{answer.gang.fit:,} of the {answer.gang.needed:,} pods that must start together fit."
    for role in answer.roles:
        pods = (
            f"{counted(role.needed, 'pod')} of {describe(role.request)}"
            if role.request
            else counted(role.needed, "pod")
        )
        pods += f" (with an overhead of {describe(role.overhead)})" if role.overhead else ""
        room = f"; the nodes that it may use have room for {role.room:,}" if role.room < role.needed else ""
        room += f", and would for only {role.room_if_empty:,} if empty" if 0 < role.room_if_empty < role.needed else ""
        yield f"{f'Role {role.name}' if len(answer.roles) > 1 else 'It'} needs {pods}{room}."


def _quota(answer: Explanation) -> Iterator[RenderableType]:
    if answer.quotas:
        rows = table("QUEUE", "RESOURCE", ">USED", ">WANTED", ">SHARE", ">LIMIT", "")
        for quota in answer.quotas:
            each = quota.amounts
            figures = (amount(each.resource, value) for value in (each.used, quota.wanted, each.share, each.limit))
            beyond = each.share is not None and each.used + quota.wanted > each.share
            note = text("short", "red") if quota.short else text("would be over its share" * beyond, "dim")
            name = f"{each.resource} ({each.flavor})" if each.flavor else each.resource
            rows.add_row(text(f"{quota.kind} {quota.queue}"), text(name), *figures, note)
        yield rows
    for idle in answer.kept_back:
        yield f"Queue {idle.queue} keeps {_amount_of(idle)} idle, which its lendingLimit does not lend."


def _amount_of(held: Holder | UnlentQuota) -> str:
    return f"{amount(held.resource, held.amount)} {held.resource}"


def _holders(answer: Explanation) -> Iterator[RenderableType]:
    if answer.holders:
        rows = table("", "", "")
        for holder in answer.holders[:_MOST_HOLDERS]:
            where = f"queue {holder.queue}" if holder.queue else ""
            name = "itself" if holder.job == answer.job else holder.job or "other schedulers' pods"
            rows.add_row(text(_amount_of(holder)), text(name), text(where, "dim"))
        yield rows
    if len(answer.holders) > _MOST_HOLDERS:
        yield "and others"


def _suggestions(answer: Explanation) -> Iterator[RenderableType]:
    for suggestion in answer.suggestions:
        losses = some(f"{counted(pods, 'pod')} of {job}" for job, pods in suggestion.evicts.items())
        outcome = f"starts {counted(suggestion.starts, 'pod')}, evicts {losses or 'nothing'}"
        outcome += f", and loses {suggestion.lost}" if suggestion.lost else ""
        yield Text.assemble("• ", text(suggestion.change), text(f" ({outcome})", "dim"))
    if answer.tried and not answer.suggestions:
        yield f"No single change did, of {answer.tried} tried in the simulator."
