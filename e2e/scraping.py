"""Asks a Pumice on loopback for its metrics over HTTPS, as Prometheus would."""

import warnings

import urllib3


def scrape(port, token, authority=None, path="/metrics"):
    """The response, or a LookupError while nothing listens. Without an `authority`, any certificate will do."""
    trust = {"ca_certs": str(authority)} if authority else {"cert_reqs": "CERT_NONE"}
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with warnings.catch_warnings(action="ignore"), urllib3.HTTPSConnectionPool("127.0.0.1", port, **trust) as pool:
        try:
            return pool.request("GET", path, headers=headers, retries=False)
        except urllib3.exceptions.NewConnectionError as error:
            raise LookupError(path) from error
