"""Volcano's CronJob: its spec, and the times at which it makes a Job."""

import math
import re
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec import Meta, Struct, field

from pumice.errors import InputError
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import spec_of, typed
from pumice.model.values import parse_duration

CRON_JOB = Kind("batch.volcano.sh", "CronJob", "cronjobs", ("v1alpha1",))

_Count = Annotated[int, Meta(ge=0, lt=2**62)]
_LONGEST_NAME = 52
"""A Job's name has 11 characters more."""
_YEARLY, _DAILY = "0 0 1 1 *", "0 0 * * *"
_NAMED = {"@yearly": _YEARLY, "@annually": _YEARLY, "@daily": _DAILY, "@midnight": _DAILY}
_NAMED |= {"@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0", "@hourly": "0 * * * *"}
_ZONE = re.compile(r"[A-Za-z][\w+-]{0,30}(/[\w+-]{1,30}){0,2}", re.ASCII)


class JobTemplate(Struct):
    """What each Job of a CronJob is made from."""

    spec: dict[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)


class CronSpec(Struct, rename="camel"):
    """A CronJob's spec, with Volcano's defaults."""

    schedule: Annotated[str, Meta(max_length=1000)]
    job_template: JobTemplate
    time_zone: str | None = None
    suspend: bool = False
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    starting_deadline_seconds: _Count | None = None
    successful_jobs_history_limit: _Count = 3
    failed_jobs_history_limit: _Count = 1


class CronJob:
    """A CronJob that passed the checks. Making one raises InputError if it does not."""

    def __init__(self, obj: Object) -> None:
        if len(obj["metadata"].get("name", "")) > _LONGEST_NAME:
            raise InputError(f"metadata.name: it may have at most {_LONGEST_NAME} characters")
        self.spec = typed(spec_of(obj), CronSpec, "spec")
        self.zone = _read_zone(self.spec.time_zone)
        self._period, self._expression = _read_schedule(self.spec.schedule.strip())

    def next_time(self, after: float) -> float:
        """The first scheduled time after this one; infinity if there is none."""
        return math.floor(after) + self._period if self._period else self._step(after, reverse=False)

    def latest_time(self, after: float, now: float) -> float | None:
        """The last scheduled time that is later than `after` and has come."""
        if self._period:
            latest = math.floor(after) + (now - math.floor(after)) // self._period * self._period
        else:
            latest = self._step(math.floor(now) + 1, reverse=True)
        return latest if after < latest <= now else None

    def _step(self, start: float, *, reverse: bool) -> float:
        try:
            return next(CronSim(self._expression, datetime.fromtimestamp(start, self.zone), reverse)).timestamp()
        except (CronSimError, StopIteration):  # A day that none of its months has, such as 31 February.
            return math.inf


def _read_zone(name: str | None) -> tzinfo:
    if name is None:
        return UTC
    try:
        if _ZONE.fullmatch(name):
            return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        pass
    raise InputError(f"spec.timeZone: {name[:60]!r} is not a time zone such as Europe/Paris")


def _read_schedule(text: str) -> tuple[int, str]:
    """The seconds of an `@every`, or else the expression that means to cronsim what this one does to Volcano."""
    try:
        if text.startswith("@every "):
            return max(1, int(parse_duration(text.removeprefix("@every ").strip()))), ""
        minute, hour, day, month, weekday = _NAMED.get(text, text).replace("?", "*").split()
        # A day of the month and a day of the week are alternatives unless one is a plain star; a step does not count.
        day, weekday = re.sub(r"\*/(?!1\b)", "1-31/", day), re.sub(r"\*/(?!1\b)", "0-6/", weekday)
        weekday = re.sub(r"(^|,)([0-6]|[A-Za-z]{3})/", r"\1\2-6/", weekday)
        for checked in (f"{minute} {hour} {day} * {weekday}", f"0 0 1 {month} *"):
            CronSim(checked, datetime.fromtimestamp(0, UTC))
    except (CronSimError, InputError, ValueError):
        fix = "put the zone in spec.timeZone" if "TZ=" in text else "write five fields, such as '*/5 * * * *'"
        raise InputError(f"spec.schedule: {text[:60]!r} is not a schedule; {fix}") from None
    return 0, f"{minute} {hour} {day} {month} {weekday}"
