import subprocess
import sys

import pytest
from click.testing import CliRunner

from pumice.cli import main
from pumice.cli.run import command, settings_of
from pumice.cluster.lease import LeaseTerms

VC_SCHEDULER = """--logtostderr --scheduler-conf=/volcano.scheduler/volcano-scheduler.conf --scheduler-name=volcano
    --enable-healthz=true --enable-metrics=true --enable-pprof=true --leader-elect=true --priority-class=false
    --leader-elect-resource-namespace=volcano-system --leader-elect-resource-lock=leases --kube-api-qps=2000
    --kube-api-burst=2000 --schedule-period=1s --resync-period=0 --node-worker-threads=20 --default-queue=default
    --minimum-feasible-nodes=100 --minimum-percentage-nodes-to-find=5 --percentage-nodes-to-find=0 --csi-storage=true
    --node-selector=volcano.sh/role:train,volcano.sh/role:serving --cache-dumper=false --cache-dump-dir=/tmp
    --gate-removal-worker-num=5 --ignored-provisioners=a,b --resource-sync-timeout=60s --feature-gates=A=true
    --disable-default-scheduler-config --scheduler-sharding-mode=none --scheduler-sharding-name=volcano
    --ca-cert-file=ca --tls-cert-file=crt --tls-private-key-file=key --log_dir=/tmp --log-flush-frequency=5s -v=3 2>&1
"""


def parse(flags):
    context = command.make_context("run", flags.split())
    return settings_of(context.params), context.meta["ignored"]


def test_vc_schedulers_flags_are_taken():
    settings, idle = parse(VC_SCHEDULER)
    assert settings.lease == LeaseTerms("volcano-system", "volcano", 15, 10, 2)
    assert (settings.health_address, settings.metrics_address) == (("", 11251), ("", 8080))
    assert settings.options.node_selector == (("volcano.sh/role", "train"), ("volcano.sh/role", "serving"))
    assert not settings.options.priority_class
    assert "--percentage-nodes-to-find has no effect: every node is scored" in idle


@pytest.mark.parametrize("flags", ["", "--leader-elect=false --enable-metrics=false --enable-healthz=false"])
def test_nothing_is_on_unless_asked_for(flags):
    settings, idle = parse(flags)
    assert (settings.lease, settings.health_address, settings.metrics_address, idle) == (None, None, None, [])
    assert (settings.options.scheduler_names, settings.options.controllers) == ({"pumice"}, set())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--controllers=volcano,keue", "did you mean 'kueue'"),
        ("--scheduler-sharding-mode=hard", "split a cluster with --node-selector"),
        ("--node-selector=training", "write it like pool:training"),
        ("--scheduler-configmap=pumice", "is not NAMESPACE/NAME"),
        ("--scheduler-configmap=a/b --scheduler-conf=c", "give one"),
        ("--enable-metrics --listen-address=8080", "--listen-address: '8080' is not an address"),
        ("--leader-elect --leader-elect-lease-duration=5s", "lease-duration > --leader-elect-renew-deadline"),
        ("--leader-elect --leader-elect-retry-period=2", "--leader-elect-retry-period: '2' is not a duration"),
        ("--enable-webhooks --webhook-service=a/b", "name volcano, kueue or both"),
        ("--enable-webhooks --controllers=kueue", "needs --webhook-service"),
        ("--enable-webhooks --controllers=kueue --webhook-service=b", "'b' is not NAMESPACE/NAME"),
        ("--webhook-cert-dir=tls", "without --enable-webhooks"),
        ("--tls-cert-file=crt", "give both"),
        ("--enable-metrics --metrics-cert-dir=tls", "without --metrics-secure"),
    ],
)
def test_a_bad_flag_is_refused_with_the_reason(flags, message, tmp_path):
    result = CliRunner().invoke(main, ["run", f"--kubeconfig={tmp_path}/none", *flags.split()])
    assert result.exit_code == 2
    assert message in result.output


def test_the_scheduler_imports_nothing_of_the_webhooks():
    imports = "import sys, pumice.cli.run, pumice.cluster.service, pumice.cluster.endpoints, pumice.loading"
    listing = "print([name for name in sys.modules if 'webhooks' in name])"
    assert subprocess.check_output([sys.executable, "-c", f"{imports}; {listing}"], text=True) == "[]\n"
