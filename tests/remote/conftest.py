import pytest

from pumice.loading.conf import served_entry
from pumice.remote import server as servers
from pumice.remote.server import Server


@pytest.fixture
def serve(tmp_path_factory):
    """Serves a class in this process, on a new unix socket unless it is given an address."""
    started = []

    def serve(cls, address=None, tls=None):
        address = address or f"unix:{tmp_path_factory.mktemp('s')}/s"
        started.append(Server(lambda arguments: served_entry(cls, cls.__name__, arguments), address, tls))
        return started[-1]

    yield serve
    for server in started:
        server.stop()


def grpc(server, **arguments):
    """With a deadline that no busy machine misses."""
    return "grpc", {"address": getattr(server, "address", server), "timeout": "5m", **arguments}


@pytest.fixture
def calls(monkeypatch):
    """Each request that a server got, with the name of its method."""
    seen, serve = [], servers._Servicer._serve

    def spy(self, method, request, context):
        seen.append((method.__name__, request))
        return serve(self, method, request, context)

    monkeypatch.setattr(servers._Servicer, "_serve", spy)
    return seen


@pytest.fixture(params=["in process", "served"])
def plugin(request, serve):
    """Turns a class into its entry for a conf."""
    if request.param == "served":
        return lambda cls: grpc(serve(cls))
    return lambda cls: cls
