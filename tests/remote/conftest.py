import pytest

from pumice.loading.conf import served_entry
from pumice.remote.server import Server


@pytest.fixture
def serve(tmp_path_factory):
    """Serves a class in this process, on a new unix socket unless it is given an address."""
    servers = []

    def serve(cls, address=None, tls=None):
        address = address or f"unix:{tmp_path_factory.mktemp('s')}/s"
        servers.append(Server(lambda arguments: served_entry(cls, cls.__name__, arguments), address, tls))
        return servers[-1]

    yield serve
    for server in servers:
        server.stop()
