from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from pumice.cluster.webhooks.key_ring import KeyRing
from pumice.errors import InputError

HOST, START = "pumice-webhooks.pumice-system.svc", datetime(2026, 1, 1, tzinfo=UTC)
FIRST = KeyRing.renewed({}, HOST, START)


def test_for_years_each_certificate_is_trusted_before_and_after_it_is_served():
    ring, served = FIRST, set()
    for day in range(0, 1500, 10):
        now = START + timedelta(days=day)
        before, ring = ring, KeyRing.renewed(ring.data, HOST, now)
        assert ring.current.certificate in before.bundle and before.current.certificate in ring.bundle
        assert x509.load_pem_x509_certificate(ring.current.certificate).not_valid_after_utc > now + timedelta(days=100)
        served.add(ring.current.certificate)
    assert len(served) == 13


@pytest.mark.parametrize("key", [b"", b"broken", FIRST.upcoming.key])
def test_without_its_key_a_certificate_gives_way_to_the_next(key):
    ring = KeyRing.renewed(FIRST.data | {"tls.key": key}, HOST, START)
    assert (ring.previous, ring.current.certificate) == (FIRST.current.certificate, FIRST.upcoming.certificate)


@pytest.mark.parametrize(("host", "days"), [("other.svc", 0), (HOST, 400)])
def test_certificates_for_another_name_or_that_have_expired_are_not_served(host, days):
    assert KeyRing.renewed(FIRST.data, host, START + timedelta(days=days)).current.certificate not in FIRST.bundle


def test_a_secret_of_a_later_release_is_not_overwritten():
    with pytest.raises(InputError, match="its version is '2'"):
        KeyRing.renewed(FIRST.data | {"version": b"2"}, HOST, START)
