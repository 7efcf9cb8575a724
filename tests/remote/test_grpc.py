import datetime
import math
import re
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc import UnaryUnaryClientInterceptor, insecure_channel, intercept_channel
from grpc_health.v1.health_pb2 import HealthCheckResponse
from packaging.version import Version

from pumice.api import Arguments, Feed, InputError, Reason, State, hookimpl
from pumice.hooks.catalog import SPECS
from pumice.hooks.declaration import specs_in
from pumice.hooks.workload_specs import Workloads
from pumice.remote import server as servers
from pumice.remote.carried_hooks import SERVABLE
from pumice.remote.server import Tls, check_servable
from pumice.remote.v1 import plugin_pb2 as pb
from tests.remote.conftest import grpc

ROOT = Path(__file__).parents[2]


class Only:
    class Args(Arguments):
        node: str = "b"

    def __init__(self, args):
        self.node = args.node

    @hookimpl
    def filter_node(self, node):
        return None if node.name == self.node else "not the one"


@pytest.fixture
def cluster(cluster):
    return cluster.node("a").node("b").node("c")


def test_two_servers_in_one_conf_each_with_its_arguments(cluster, serve):
    server = serve(Only)
    run = cluster.submit("job").settle(plugins=[grpc(server), grpc(server, arguments={"node": "c"})])
    assert not run.running
    assert "not the one" in run.reasons["job"]
    assert cluster.settle(plugins=[grpc(server, arguments={"node": "c"})]).nodes["job"] == {"c": 1}


def test_wrong_arguments_fail_when_the_conf_loads(cluster, serve):
    with pytest.raises(InputError, match="did you mean 'node'"):
        cluster.settle(plugins=[grpc(serve(Only), arguments={"nod": "c"})])


def test_one_call_serves_a_shape_and_a_node_is_sent_once(cluster, serve, calls):
    for index in range(10):
        cluster.submit(f"job{index}", pods=5)
    assert len(cluster.settle(plugins=["gang", grpc(serve(Only))]).running) == 10
    cluster.node("d").submit("late").settle()
    assert [len(request.nodes) for method, request in calls if method == "judge"] == [3, 1]
    assert Counter(node.name for _, request in calls for node in request.state.nodes) == Counter("abcd")


def test_victims_are_asked_about_in_batches(cluster, serve, calls):
    class Shield:
        @hookimpl
        def protect_victim(self, session, victim):
            return Reason("shielded") if victim.tasks[0].node.name != "c" else None

    cluster.running("low", pods=192, min_member=1, on=["a", "b", "c"]).submit("high", cpu=64, priority=9)
    run = cluster.settle(plugins=["priority", grpc(serve(Shield))])
    assert (run.nodes["high"], run.lost["low"]) == ({"c": 1}, 64)
    assert sum(method == "ask" for method, _ in calls) < 20


def test_a_large_cluster_arrives_in_parts(cluster, serve, calls):
    for index in range(300):
        cluster.node(f"n{index}")
    run = cluster.submit("job").settle(plugins=[grpc(serve(Only), arguments={"node": "n299"})])
    assert run.nodes["job"] == {"n299": 1}
    assert max(len(request.state.nodes) + len(request.state.usage) for _, request in calls) <= 500


@pytest.mark.parametrize("ignorable", [False, True])
def test_a_server_that_is_down_at_first(cluster, serve, tmp_path, ignorable):
    address = f"unix:{tmp_path}/s"
    run = cluster.submit("early").settle(plugins=[grpc(address, ignorable=ignorable)], allow_failures=True)
    assert run.running == ({"early"} if ignorable else set())
    assert re.match(f"the server at {re.escape(address)} cannot be reached: .*No such file", run.failures[0].message)
    serve(Only, address)
    cluster.settle(wait="1m", allow_failures=True)
    run = cluster.submit("late").settle()
    assert run.nodes == {"early": {"a" if ignorable else "b": 1}, "late": {"b": 1}}


def test_remembered_answers_do_not_outlive_the_server(cluster, serve):
    server = serve(Only)
    cluster.submit("first").settle(plugins=[grpc(server)])
    server.stop()
    run = cluster.submit("second").settle(allow_failures=True)
    assert run.running == {"first"}
    assert "cannot be reached" in run.reasons["second"]


def test_a_server_that_restarts_with_other_hooks(cluster, serve):
    class Last:
        @hookimpl
        def score_node(self, node):
            return ord(node.name)

    server = serve(Only)
    cluster.submit("first").settle(plugins=[grpc(server)])
    server.stop()
    serve(Last, server.address)
    assert cluster.submit("second").settle().nodes == {"first": {"b": 1}, "second": {"c": 1}}


def test_a_server_that_says_it_is_unhealthy_is_not_asked(cluster, serve):
    server = serve(Only)
    cluster.settle(plugins=[grpc(server)])
    server._health.set("", HealthCheckResponse.NOT_SERVING)
    assert "not serving" in cluster.submit("job").settle(allow_failures=True).reasons["job"]


class OnlyJudgeCanBeLate(UnaryUnaryClientInterceptor):
    """Notes the deadline of each call, and lifts those that a busy machine could make a healthy server miss."""

    def __init__(self):
        self.deadlines = []

    def intercept_unary_unary(self, send, call, request):
        method = call.method.rpartition("/")[2]
        self.deadlines.append((method, call.timeout))
        return send(call if method == "Judge" else call._replace(timeout=None), request)


def test_a_slow_server_costs_one_deadline_for_all_jobs(cluster, serve, monkeypatch):
    release, spy = threading.Event(), OnlyJudgeCanBeLate()
    monkeypatch.setattr("grpc.insecure_channel", lambda *how: intercept_channel(insecure_channel(*how), spy))

    class Slow:
        @hookimpl
        def filter_node(self):
            release.wait()

    for index in range(20):
        cluster.submit(f"job{index}", cpu=index + 1)
    try:
        run = cluster.settle(plugins=[grpc(serve(Slow), timeout="100ms")], allow_failures=True)
    finally:
        release.set()
    methods, deadlines = zip(*spy.deadlines, strict=True)
    assert (run.running, methods.count("Judge"), set(deadlines)) == (set(), 1, {0.1})
    assert "did not answer within 0.1s" in run.reasons["job19"]


def test_an_outage_vetoes_evictions(cluster, serve):
    class Agrees:
        @hookimpl
        def protect_victim(self):
            return None

    server = serve(Agrees)
    cluster.running("low", pods=3, cpu=64).settle(plugins=["priority", grpc(server)])
    server.stop()
    assert not cluster.submit("high", priority=9).settle(allow_failures=True).evicted
    serve(Agrees, server.address)
    assert cluster.settle(wait="1m", allow_failures=True).evicted == {"low"}


def test_a_veto_holds_when_there_is_no_claimant(cluster, serve):
    class Shield:
        @hookimpl
        def protect_victim(self, bid, victim):
            return Reason("shielded") if victim.job.name == "low" and not bid.job.name else None

    cluster.queue("q", capability={"cpu": 1}, annotations={"pumice.dev/converge": "true"})
    cluster.running("low", queue="q", priority=1).running("high", queue="q", priority=2)
    assert cluster.settle(plugins=["capacity", grpc(serve(Shield))], wait="2m").evicted == {"high"}


def test_a_fault_on_one_node_rules_out_only_that_node(cluster, serve):
    class Picky:
        @hookimpl
        def filter_node(self, node):
            return {"b": True, "c": True}[node.name]

    run = cluster.submit("job").settle(plugins=[grpc(serve(Picky))], allow_failures=True)
    assert run.nodes["job"] == {"b": 1}
    assert (run.failures[0].plugin, run.failures[0].message) == ("grpc", "KeyError: 'a'")


def test_a_filter_that_reads_free_room_is_not_asked_after_each_pod(cluster, serve, calls):
    class Emptiest:
        @hookimpl
        def score_node(self, node):
            return node.free("cpu")

    run = cluster.submit("job", pods=30).settle(plugins=["gang", grpc(serve(Emptiest))])
    assert run.nodes["job"] == {"a": 10, "b": 10, "c": 10}
    assert sum(method == "judge" for method, _ in calls) <= 3


@pytest.mark.parametrize("ignorable", [False, True])
@pytest.mark.parametrize(
    ("method", "response"),
    [
        ("judge", pb.JudgeResponse(scores=[1])),
        ("judge", pb.JudgeResponse(scores=[1, 2, math.nan])),
        ("judge", pb.JudgeResponse(refusals=[pb.Refusal(nodes=[99])])),
        ("judge", pb.JudgeResponse(reads=pb.Reads(task=["__class__"]))),
        ("ask", pb.AskResponse()),
        ("ask", pb.AskResponse(answers=[pb.Answer(error="no database")])),
    ],
)
def test_nonsense_from_a_server_refuses_unless_ignorable(cluster, serve, monkeypatch, method, response, ignorable):
    class Both(Only):
        @hookimpl
        def job_valid(self):
            return None

    monkeypatch.setattr(servers.ServedPlugin, method, lambda self, request: response)
    run = cluster.submit("job").settle(plugins=[grpc(serve(Both), ignorable=ignorable)], allow_failures=True)
    assert (run.pods["job"], run.failures[0].plugin) == (ignorable, "grpc")


def test_a_server_that_does_not_ask_for_reserved_tasks_sees_only_less_room(cluster, serve, calls, monkeypatch):
    handshake = pb.HandshakeResponse(hooks=[pb.HOOK_FILTER], whole_cluster=True)
    monkeypatch.setattr(servers.ServedPlugin, "handshake", lambda self: handshake)
    cluster.running("old", cpu=32, on="b").submit("gang", pods=2, cpu=32, age="1h")
    cluster.settle(plugins=["gang", grpc(serve(Only))])
    assert cluster.submit("small").settle().running == {"old"}
    assert not any(task.reserved for _, request in calls for task in request.state.tasks)


@pytest.mark.parametrize(
    ("hook", "answer", "message"),
    [
        ("task_groups", pb.Answer(groups=pb.Groups(groups=[pb.Group(tasks=[0, 2])])), "was not asked about"),
        ("task_groups", pb.Answer(groups=pb.Groups(groups=[pb.Group(tasks=[0])])), "a partition"),
        ("task_domains", pb.Answer(levels={"levels": [{"domains": [{"nodes": [3000]}]}]}), "does not exist"),
        ("task_domains", pb.Answer(groups=pb.Groups()), "not for this hook"),
        ("bind_annotations", pb.Answer(amounts=pb.Amounts()), "not for this hook"),
    ],
)
def test_nonsense_about_placement_starts_nothing(cluster, serve, monkeypatch, hook, answer, message):
    monkeypatch.setattr(servers.ServedPlugin, "_answer", lambda *_: answer)
    server = serve(type("Wrong", (), {hook: hookimpl(lambda self: None)}))
    run = cluster.submit("job", pods=2).settle(plugins=["gang", grpc(server)], allow_failures=True)
    assert (run.running, run.failures[0].hook) == (set(), hook)
    assert message in run.failures[0].message


def test_a_server_is_never_asked_a_hook_that_it_did_not_name(cluster, serve, calls, tmp_path):
    """One that was built from an older .proto would not even know the number."""
    address = f"unix:{tmp_path}/s"
    cluster.submit("job").settle(plugins=[grpc(address)], allow_failures=True)
    serve(Only, address)
    assert cluster.settle(wait="1m").nodes["job"] == {"b": 1}
    assert {method for method, _ in calls} == {"notify", "judge"}


def pool_of(size):
    return type("Pool", (), {"pool_sizes": hookimpl(lambda self: {"example.com/matlab": size})})


def test_pools_follow_a_server_through_restarts(cluster, serve):
    server = serve(Only)
    cluster.submit("job", pods=5, min_member=1, cpu=1, resources={"example.com/matlab": 1})
    assert not cluster.settle(plugins=[grpc(server, ignorable=True)]).running
    server.stop()
    server = serve(pool_of(2), server.address)
    assert cluster.node("d").settle(wait=1).pods["job"] == 2
    server.stop()
    assert cluster.node("e").settle(allow_failures=True).pods["job"] == 2
    serve(pool_of(3), server.address)
    assert cluster.settle(wait="1m").pods["job"] == 3


def test_only_hooks_that_need_the_schedulers_own_objects_are_not_carried():
    quota = set(specs_in([Workloads])) - {"workload_allocatable"}
    assert set(SPECS) - SERVABLE == {"shuffle", "share_limits", "read_devices", "assign_devices", *quota}
    with pytest.raises(InputError, match="the hook shuffle, which gRPC does not carry"):
        check_servable(type("Shuffler", (), {"shuffle": hookimpl(lambda self: None)}), "shuffler")


@pytest.mark.parametrize(
    "make", [lambda: Feed("load", int, lambda: 1, every=30, stale_after=300), lambda: State("seen", dict, version=1)]
)
def test_a_feed_or_a_state_is_refused(cluster, serve, make):
    class Keeps(Only):
        def __init__(self, args):
            self.kept = make()

    with pytest.raises(InputError, match="'Keeps' has a Feed or a State, which work only in the scheduler's process"):
        cluster.settle(plugins=[grpc(serve(Keeps))])


def certificate(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False).sign(key, hashes.SHA256())
    pem, paths = serialization.Encoding.PEM, (folder / f"{name}.crt", folder / f"{name}.key")
    paths[0].write_bytes(signed.public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return paths


@pytest.mark.parametrize(
    ("mutual", "trusts", "shows", "works"),
    [
        (False, "plugin", None, True),
        (False, "stranger", None, False),
        (True, "plugin", "scheduler", True),
        (True, "plugin", "stranger", False),
        (True, "plugin", None, False),
    ],
)
def test_tls(cluster, serve, tmp_path, mutual, trusts, shows, works):
    files = {name: certificate(tmp_path, name) for name in ("plugin", "scheduler", "stranger")}
    server = serve(Only, "127.0.0.1:0", Tls(*files["plugin"], files["scheduler"][0] if mutual else None))
    own = dict(zip(("certFile", "keyFile"), map(str, files[shows]), strict=True)) if shows else {}
    plugin = grpc(server, caFile=str(files[trusts][0]), serverName="plugin", **own)
    run = cluster.submit("job").settle(plugins=[plugin], allow_failures=not works)
    assert run.pods["job"] == works
    assert trusts == "plugin" or "CERTIFICATE_VERIFY_FAILED" in run.failures[0].message


def test_the_stubs_are_not_stale(tmp_path):
    """Only what the .proto decides is compared, so that a newer generator does not fail this."""
    subprocess.run(["env", f"PYTHON={sys.executable}", "sh", ROOT / "protos/generate.sh", tmp_path], check=True)
    patterns = {"_pb2.py": r"AddSerializedFile.*", "_pb2.pyi": r"\w+_FIELD_NUMBER", "_pb2_grpc.py": r"'/pumice\..*'"}
    for ending, pattern in patterns.items():
        fresh, kept = (root / f"pumice/remote/v1/plugin{ending}" for root in (tmp_path, ROOT / "framework"))
        found = re.findall(pattern, fresh.read_text())
        assert found
        assert found == re.findall(pattern, kept.read_text()), "run protos/generate.sh"


@pytest.mark.parametrize(
    ("package", "stub", "pattern"),
    [("protobuf", "pb2", r"Protobuf Python Version: (\S+)"), ("grpcio", "pb2_grpc", r"GENERATED_VERSION = '(.+)'")],
)
def test_the_stubs_load_with_the_oldest_versions_that_pumice_allows(package, stub, pattern):
    needed = re.search(pattern, (ROOT / f"framework/pumice/remote/v1/plugin_{stub}.py").read_text())[1]
    allowed = re.search(f'"{package}>=(.+)"', (ROOT / "pyproject.toml").read_text())[1]
    assert Version(needed) <= Version(allowed), "run protos/generate.sh without PYTHON"
