"""The order and pace of writes. What a server makes of them is tested in e2e/."""

import asyncio
import json
import logging

import pytest

from pumice.cluster import events as events_module
from pumice.cluster.event_loop import run_loop
from pumice.cluster.events import Events
from pumice.cluster.logs import LineFormatter
from pumice.cluster.request_queue import RequestQueue
from pumice.cluster.throttle import Throttle
from pumice.manifests.writes import Event


def pod(name):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": name, "uid": name}}


class Outbox:
    def __init__(self):
        self.events = RequestQueue(1)
        self.sent = []

    async def send(self, method, path, body, content_type=""):
        self.sent.append((method, body.get("reason"), body["count"]))

    async def flush(self):
        worker = asyncio.create_task(self.events.run())
        await self.events.idle.wait()
        worker.cancel()


def test_repeated_events_become_one_with_a_count():
    async def main():
        for times in (3, 2):
            for _ in range(times):
                events.add(Event(pod("a"), "FailedScheduling", "no room"))
            await outbox.flush()

    events = Events(outbox := Outbox(), "pumice")
    asyncio.run(main())
    assert outbox.sent == [("POST", "FailedScheduling", 3), ("PATCH", None, 5)]


def test_an_event_about_no_object_is_logged_instead(caplog):
    events = Events(outbox := Outbox(), "pumice")
    for about in ({}, {**pod("a"), "metadata": {}}, "default/a"):
        events.add(Event(about, "Odd", "from a plugin"))
    assert (outbox.events.load, caplog.messages) == (0, ["event about no object"] * 3)


def test_a_full_backlog_keeps_room_for_warnings(monkeypatch):
    monkeypatch.setattr(events_module, "_BACKLOG", 10)
    events = Events(outbox := Outbox(), "pumice")
    for number in range(20):
        events.add(Event(pod(f"p{number}"), "Scheduled", ""))
    events.add(Event(pod("p0"), "Evict", "", warning=True))
    asyncio.run(outbox.flush())
    assert [reason for _, reason, _ in outbox.sent] == ["Scheduled"] * 9 + ["Evict"]
    assert events.dropped == 11


def test_a_lane_waits_for_those_ahead_but_not_for_ever():
    async def main():
        order, reported = [], asyncio.Event()

        async def report():
            order.append("report")
            reported.set()

        async def write():
            await asyncio.sleep(0)
            order.append("write")

        writes = RequestQueue(1)
        reports = RequestQueue(1, writes)
        reports.add(report)
        for request in (write, write, reported.wait, write):
            writes.add(request)
        workers = [asyncio.create_task(queue.run()) for queue in (reports, writes)]
        await asyncio.wait_for(writes.idle.wait(), 10)
        for worker in workers:
            worker.cancel()
        return order

    assert asyncio.run(main()) == ["write", "write", "report", "write"]


def test_the_throttle_allows_a_burst_and_then_its_rate(monkeypatch):
    async def note(seconds):
        pauses.append(round(seconds))

    async def main():
        throttle = Throttle(per_second=0.01, burst=3)
        for _ in range(5):
            await throttle.wait()

    pauses = []
    monkeypatch.setattr(asyncio, "sleep", note)
    asyncio.run(main())
    assert pauses == [100, 200]


def test_users_text_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "evicted", "levelname": "INFO", "fields": {"why": 'a\nlevel="x"\x1b[2J'}})
    assert LineFormatter(as_json=False).format(record).endswith(r'msg=evicted why="a\nlevel=\"x\"\u001b[2J"')
    assert json.loads(LineFormatter(as_json=True).format(record))["why"] == record.fields["why"]


@pytest.mark.parametrize(("context", "errors"), [({"transport": None}, 0), ({}, 1)])
def test_only_a_broken_connection_is_no_error_of_the_loop(caplog, context, errors):
    async def fail():
        error = {"message": "Fatal error", "exception": RuntimeError("the handler is closed")}
        asyncio.get_running_loop().call_exception_handler(error | context)

    run_loop(fail())
    assert sum(record.levelno >= logging.ERROR for record in caplog.records) == errors
