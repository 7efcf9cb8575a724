"""One line for each thing that happens: `key=value` pairs, or JSON. Add pairs with `extra={"fields": {...}}`."""

import json
import logging
import re
import time

from pumice.model.records import (
    Admitted,
    ClaimDropped,
    Evicted,
    HandlingFailed,
    LoopStopped,
    Placed,
    PluginFailed,
    Record,
    Withdrawn,
)

_log = logging.getLogger("pumice")
_BARE = re.compile(r"[\w./:@-]+", re.ASCII)


class LineFormatter(logging.Formatter):
    """Formats a log record and its `fields` as one line."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        fields = {
            "time": f"{stamp}.{int(record.msecs):03}Z",
            "level": record.levelname.lower(),
            "msg": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(fields, default=str)
        return " ".join(f"{key}={_quoted(value)}" for key, value in fields.items())


def _quoted(value: object) -> str:
    if isinstance(value, dict):
        value = tuple(f"{name}:{amount}" for name, amount in value.items())
    text = ",".join(value) if isinstance(value, tuple) else str(value)
    return text if _BARE.fullmatch(text) else json.dumps(text)


def configure(*, as_json: bool, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("pumice", "pumice_plugins"):
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)


def log_record(record: Record) -> None:
    match record:
        case Admitted():
            _log_fields(logging.DEBUG, "admitted", job=record.job, queue=record.queue)
        case Placed():
            _log_fields(logging.INFO, "placed", job=record.job, queue=record.queue, pods=len(record.nodes))
        case Evicted():
            _log_fields(
                logging.INFO,
                "evicted",
                job=record.job,
                queue=record.queue,
                pods=record.pods,
                action=record.action,
                claimant=record.claimant or "",
                plugin=record.plugin,
                why=record.message,
                lost="" if record.follows_its_pods else str(record.lost),
                lost_seconds=record.lost.base_seconds(),
                choice=record.choice,
            )
        case Withdrawn():
            _log_fields(
                logging.INFO, "withdrawn", job=record.job, pods=len(record.nodes), claimant=record.claimant or ""
            )
        case ClaimDropped():
            _log_fields(logging.INFO, "dropped a claim", job=record.job, why=record.why)
        case PluginFailed():
            _log_fields(logging.ERROR, "plugin failed", plugin=record.plugin, hook=record.hook, why=record.message)
        case HandlingFailed():
            _log_fields(logging.ERROR, "internal error", stage=record.stage, object=record.key, why=record.message)
        case LoopStopped():
            _log_fields(logging.ERROR, "stopped an eviction loop", job=record.job, evictions=record.evictions)


def _log_fields(level: int, message: str, **fields: object) -> None:
    _log.log(level, message, extra={"fields": fields})
