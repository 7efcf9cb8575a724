"""The work that an eviction destroys, and the words in which it is told."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pumice.model.resources import CPU, EMPTY, GPU_MILLI, MEMORY, PODS, Resources, add, total_of, with_shares_as_gpus
from pumice.model.values import format_duration

_LOSES = "; it loses "
_MINUTE = 60
_HOUR = 3600


class Stint(NamedTuple):
    """How long some pods have worked since they started or last saved their work."""

    request: Resources
    """What they hold together."""
    seconds: int
    checkpointed: bool
    pods: int = 1


@dataclass(frozen=True, slots=True)
class LostWork:
    """The sum of some pods' stints. As text it reads "32 GPU-hours (4 GPUs for 8h since its checkpoint)"."""

    held: Resources = EMPTY
    """What the pods held, `pods` included."""
    seconds: Resources = EMPTY
    """For each of those resources, amount times seconds."""
    shortest: int = 0
    longest: int = 0
    checkpointed: bool = False
    """Every pod's time runs from a checkpoint."""

    @classmethod
    def of(cls, stints: Iterable[Stint]) -> "LostWork":
        if not (every := list(stints)):
            return NO_WORK
        held: dict[str, int] = {}
        seconds: dict[str, int] = {}
        for stint in every:
            amounts = {**stint.request, PODS: stint.pods}
            add(held, amounts)
            add(seconds, amounts, stint.seconds)
        times = [stint.seconds for stint in every]
        return cls(held, seconds, min(times), max(times), all(stint.checkpointed for stint in every))

    def __add__(self, other: "LostWork") -> "LostWork":
        if not (self.held and other.held):
            return self if self.held else other
        return LostWork(
            total_of((self.held, other.held)),
            total_of((self.seconds, other.seconds)),
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
            self.checkpointed and other.checkpointed,
        )

    def __str__(self) -> str:
        if not (name := self._measure()):
            return "no work"
        noun, held = _noun(name), in_units(name, self.held[name])
        size, time = f"{_figure(held)} {noun}{'s' * (held != 1 and noun != name)}", self.seconds[name] / self.held[name]
        if time < _MINUTE:
            return f"less than a minute of work on {size}"
        work = in_units(name, self.seconds[name])
        unit, amount = ("hour", _figure(work / _HOUR)) if work >= _HOUR else ("minute", _figure(work / _MINUTE))
        lasted = format_duration(_MINUTE * round(time / _MINUTE))
        lasted += " on average" * (self.longest - self.shortest >= _MINUTE)
        lasted += " since its checkpoint" * self.checkpointed
        return f"{amount} {noun}-{unit}{'s' * (amount != '1')} ({size} for {lasted})"

    @property
    def hours(self) -> dict[str, float]:
        return in_hours(self.seconds)

    def base_seconds(self) -> dict[str, float]:
        """`seconds` in Prometheus' base units: cores, bytes, devices and pods."""
        return {name: amount / 1000 if name == CPU else amount for name, amount in sorted(self.seconds.items())}

    def _measure(self) -> str | None:
        """The resource that a person would count in: a GPU, another device, cores, or else pods."""
        held = sorted(name for name, amount in self.held.items() if amount > 0)
        devices = sorted((name for name in held if "/" in name), key=lambda name: _noun(name) != "GPU")
        return next((name for name in (*devices, CPU, PODS) if name in held), None)


NO_WORK = LostWork()


class Account(NamedTuple):
    """What is told of an eviction. As text, it is the message of its events."""

    why: str
    cost: LostWork | str = ""
    """The work that is lost, or its text in a message that was read; empty if it is not known."""
    choice: str = ""
    """Why this victim was chosen, and not another."""

    @classmethod
    def read(cls, message: str) -> "Account":
        """The parts of an event's or a condition's message. Another scheduler's is all `why`."""
        why, found, rest = message.rpartition(_LOSES)
        cost, _, choice = rest.partition("; ")
        return cls(why, cost, choice) if found else cls(message)

    def __str__(self) -> str:
        return self.why + (f"{_LOSES}{self.cost}" if self.cost else "") + (f"; {self.choice}" if self.choice else "")


def in_units(resource: str, amount: float) -> float:
    """An amount in cores, GiB or devices."""
    is_bytes = resource == MEMORY or "storage" in resource or "hugepages-" in resource
    return amount / (1000 if resource in (CPU, GPU_MILLI) else 2**30 if is_bytes else 1)


def in_hours(work: Mapping[str, float]) -> dict[str, float]:
    """Amounts times seconds, as hours of a pod, a core, a GiB or a device."""
    return {name: in_units(name, amount) / _HOUR for name, amount in sorted(with_shares_as_gpus(work).items())}


def _noun(resource: str) -> str:
    nouns = {CPU: "core", PODS: "pod", GPU_MILLI: "GPU"}
    return "GPU" if resource.endswith("/gpu") else nouns.get(resource, resource)


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
