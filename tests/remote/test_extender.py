import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

SILENCE = object()


@pytest.fixture
def extender():
    """Starts an extender with a function for each verb. Returns its entry for a conf; `.calls` has its requests."""

    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            verb = self.path.removeprefix("/v1/")
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            start.calls.append((verb, request))
            answer = start.verbs[verb](request)
            if answer is SILENCE:
                over.wait()
                return
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    def start(settings=None, **verbs):
        start.calls, start.verbs = [], verbs
        arguments = {"urlPrefix": f"http://127.0.0.1:{server.server_port}/v1/", "httpTimeout": "5m"}
        arguments |= {f"{verb}Verb": verb for verb in verbs} | (settings or {})
        return "extender", {f"extender.{name}": value for name, value in arguments.items()}

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # the scheduler hangs up on slow and long answers
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield start
        over.set()
        server.shutdown()


def test_filters_and_scores_in_volcanos_wire_format(cluster, extender):
    plugin = extender(
        predicate=lambda request: {"status": "no" if request["node"]["Name"] == "c" else "", "code": 0},
        prioritize=lambda request: {"NodeScore": {node["Name"]: ord(node["Name"]) for node in request["nodes"]}},
    )
    cluster.node("a", gpu=4).node("b", cpu=8, gpu=4, labels={"x": "y"}).node("c", gpu=4)
    cluster.running("old", cpu=3, on="b").submit("job", cpu="500m", memory="1Ki", gpu=2)
    assert cluster.settle(plugins=[plugin]).nodes["job"] == {"b": 1}
    task, node = next(r.values() for verb, r in extender.calls if verb == "predicate" and r["node"]["Name"] == "b")
    scalars = {"nvidia.com/gpu": 2000, "pods": 1}
    assert task["Resreq"] == {"MilliCPU": 500, "Memory": 1024, "ScalarResources": scalars, "MaxTaskNum": 0}
    assert (task["Job"], task["Status"], task["Pod"]["metadata"]["name"]) == ("default/job", 1, "job-0")
    assert (node["Idle"]["MilliCPU"], node["Node"]["metadata"]["labels"]["x"]) == (5000, "y")
    assert [(other["Name"], other["Status"]) for other in node["Tasks"].values()] == [("old-0", 32)]


def test_only_pods_with_a_managed_resource_are_sent(cluster, extender):
    plugin = extender({"managedResources": ["nvidia.com/gpu"]}, predicate=lambda _: {"status": "no licence"})
    run = cluster.node("n", gpu=1).submit("plain").submit("gpu", gpu=1).settle(plugins=[plugin])
    assert run.running == {"plain"}
    assert "no licence" in run.reasons["gpu"]


@pytest.mark.parametrize(
    ("verb", "no", "yes"),
    [
        ("predicate", {"status": "not yet"}, {}),
        ("jobEnqueueable", {"status": -1}, {"status": 0}),
        ("jobReady", {"status": False}, {"status": True}),
        ("queueOverused", {"overused": True}, {}),
        ("allocateFunc", {"errorMessage": "no device"}, None),
    ],
)
def test_votes(cluster, extender, verb, no, yes):
    cluster.node("n").submit("job", group={"minResources": {"cpu": 1}})
    assert not cluster.settle(plugins=[extender(**{verb: lambda _: no})], allow_failures=True).running
    extender.verbs[verb] = lambda _: yes
    assert cluster.settle(wait="11s").running == {"job"}


def test_notifications(cluster, extender):
    verbs = "onSessionOpen", "jobEnqueued", "allocateFunc", "deallocateFunc", "onSessionClose"
    cluster.node("n", cpu=1).submit("job", pods=2)
    cluster.node("m", cpu=1, unschedulable=True)
    cluster.settle(plugins=["gang", "predicates", extender(**dict.fromkeys(verbs, lambda _: {}))])
    assert tuple(dict.fromkeys(verb for verb, _ in extender.calls)) == verbs
    opened = extender.calls[0][1]
    assert (opened["Jobs"]["default/job"]["MinAvailable"], list(opened["Nodes"])) == (2, ["n", "m"])


def test_reserved_room_is_no_allocation(cluster, extender):
    plugin = extender(**dict.fromkeys(("predicate", "allocateFunc", "deallocateFunc"), lambda _: {}))
    cluster.node("n", cpu=4, gpu=2).running("old", gpu=1).submit("gang", pods=2, gpu=1, age="1h")
    cluster.settle(plugins=["gang", plugin])
    extender.calls.clear()
    assert cluster.submit("small", gpu=1).submit("plain").settle().running == {"old", "plain"}
    nodes = [request["node"] for verb, request in extender.calls if verb == "predicate"]
    tasks = [request["task"] for _, request in extender.calls] + [t for node in nodes for t in node["Tasks"].values()]
    assert [task["UID"] for task in tasks if task["UID"] != task["Pod"]["metadata"]["uid"]] == []
    assert {node["Pipelined"]["ScalarResources"] for node in nodes} == {None}


@pytest.mark.parametrize(("status", "evicted"), [(1, {"b"}), (0, {"a"})], ids=["chooses", "abstains"])
def test_victims(cluster, extender, status, evicted):
    def preemptable(request):
        return {"status": status, "victims": [task for task in request["evictees"] if task["Name"] == "b-0"]}

    cluster.node("n", cpu=2).running("a", priority=1).running("b", priority=2).submit("high", priority=9)
    assert cluster.settle(plugins=["priority", extender(preemptable=preemptable)]).evicted == evicted


@pytest.mark.parametrize("ignorable", [False, True])
@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda _: 500, "status 500"),
        (lambda _: b"<html>", "malformed"),
        (lambda _: {"status": 3}, "malformed"),
        (lambda _: b" " * (10 * 2**20 + 1), "10 MiB"),
        (lambda _: SILENCE, "within 0.05s"),
    ],
    ids=["status", "html", "type", "long", "slow"],
)
def test_a_failure_refuses_unless_ignorable_and_costs_one_call(cluster, extender, answer, words, ignorable):
    plugin = extender({"ignorable": ignorable, "httpTimeout": "50ms" if "within" in words else "5m"}, predicate=answer)
    run = cluster.node("n").submit("a").submit("b", cpu=2).settle(plugins=[plugin], allow_failures=True)
    assert run.running == ({"a", "b"} if ignorable else set())
    assert len(extender.calls) <= 1
    assert words in run.failures[0].message
