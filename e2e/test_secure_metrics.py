"""/metrics behind TLS and a token, with the API server as the judge."""

import asyncio
import ssl
from pathlib import Path

import pytest
import urllib3
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from e2e.container import project
from e2e.controlplane import free_port
from e2e.kube import eventually
from e2e.objects import gang, node
from e2e.scraping import scrape
from pumice.cluster.access import Access
from pumice.cluster.client import Client
from pumice.cluster.credentials import Login


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def flags(port):
    return "--enable-metrics", "--metrics-secure", f"--listen-address=127.0.0.1:{port}"


@pytest.fixture
def account(plane):
    """Makes a ServiceAccount that may get a path, and returns its token."""

    def make(name, path):
        plane.run("kubectl", "create", "serviceaccount", name)
        plane.run("kubectl", "create", "clusterrole", name, "--verb=get", f"--non-resource-url={path}")
        binding = f"--clusterrole={name}", f"--serviceaccount=default:{name}"
        plane.run("kubectl", "create", "clusterrolebinding", name, *binding)
        return plane.run("kubectl", "create", "token", name).stdout.strip()

    return make


def test_only_a_token_that_rbac_allows_sees_job_names(kube, pumice, account, flags, port):
    reader, tenant = account("reader", "/metrics"), account("tenant", "/logs")
    kube.apply(node("n1", cpu=1), *gang("private-name", 2))
    pumice(*flags)
    eventually(lambda: b"private-name" in scrape(port, reader).data)
    answers = [scrape(port, token) for token in (None, "expired", "caf\xe9", tenant)]
    assert [answer.status for answer in answers] == [401, 401, 401, 403]
    assert answers[-1].data == b"no role lets system:serviceaccount:default:tenant get /metrics\n"
    with pytest.raises(urllib3.exceptions.HTTPError):
        urllib3.request("GET", f"http://127.0.0.1:{port}/metrics", retries=False)


def test_nothing_is_shown_while_tokens_cannot_be_checked(plane, pumice, proxy, flags, port):
    proxy.rule = lambda request: 403 if request.path.endswith("/subjectaccessreviews") else None
    scheduler = pumice(*flags, kubeconfig=proxy.kubeconfig)
    assert eventually(lambda: scrape(port, plane.token)).status == 503
    assert "cannot check a request's token" in scheduler.log() and plane.token not in scheduler.log()
    proxy.rule = lambda request: None
    assert scrape(port, plane.token).status == 200


def test_answers_are_remembered_for_a_while(plane, proxy, account):
    token, now = account("leaver", "/metrics"), [0.0]
    request = make_mocked_request("GET", "/metrics", {"Authorization": f"Bearer {token}"})

    async def main():
        async with Client(Login(proxy.kubeconfig)) as client:
            access = Access(client, lambda: now[0])
            await access.require_path(request)
            plane.run("kubectl", "delete", "clusterrolebinding", "leaver")
            now[0] = 59
            await access.require_path(request)
            assert len(proxy.requests) == 2
            now[0] = 301
            with pytest.raises(web.HTTPForbidden):
                await access.require_path(request)

    asyncio.run(main())


def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(plane, pumice, flags, port, tmp_path):
    def mount(certificate, key):
        project(tmp_path, {"tls.crt": certificate, "tls.key": key})

    def served():
        return ssl.get_server_certificate(("127.0.0.1", port))

    old, new = ([Path(file).read_text() for file in plane.authority.issue(name)] for name in ("old", "new"))
    mount(old[0], new[1])
    refused = pumice(*flags, f"--metrics-cert-dir={tmp_path}")
    assert refused.wait(60) == 2 and "tls.key must be a matching pair" in refused.log()

    mount(*old)
    scheduler = pumice(*flags, f"--metrics-cert-dir={tmp_path}")
    assert eventually(lambda: scrape(port, plane.token, plane.authority.file)).status == 200
    mount(new[0], old[1])
    eventually(lambda: "keeping the old certificate" in scheduler.log())
    assert served() == old[0]
    mount(*new)
    eventually(lambda: served() == new[0])


def test_health_needs_no_token_on_the_same_port(plane, pumice, flags, port):
    certificate, key = plane.authority.issue("health")
    health = f"--healthz-address=127.0.0.1:{port}", f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"
    pumice(*flags, "--enable-healthz", *health)
    assert eventually(lambda: scrape(port, None, plane.authority.file, "/healthz")).status == 200
    assert scrape(port, None, plane.authority.file).status == 401
