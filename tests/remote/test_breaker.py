from types import SimpleNamespace

import pytest
from pytest import param

from pumice.api import PluginError
from pumice.remote.breaker import Breaker


@pytest.mark.parametrize(
    ("took", "later", "really_later", "asks"),
    [
        param(0, 0.5, 9, False, id="not within a second of the scheduler's time"),
        param(0, 1, 0, True, id="a quick refusal costs no real time"),
        param(2, 60, 7, False, id="a missed deadline is sat out four times over"),
        param(2, 60, 8, True, id="and no longer"),
    ],
)
def test_when_a_failed_server_is_asked_again(monkeypatch, took, later, really_later, asks):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr("pumice.remote.breaker.time", SimpleNamespace(monotonic=lambda: clock.now))

    def fail():
        clock.now += took
        raise PluginError("down")

    breaker = Breaker(deadline=2)
    breaker.begin_cycle(0)
    with pytest.raises(PluginError):
        breaker.call(fail)
    clock.now += really_later
    breaker.begin_cycle(later)
    assert breaker.failure == ("" if asks else "down")
