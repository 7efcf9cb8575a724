"""`pumice run`: from flags to settings."""

import logging
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from pumice.cli.common import conf_options
from pumice.cli.go_flags import GoCommand, switch
from pumice.cluster import logs
from pumice.cluster.confs import ConfLocation
from pumice.cluster.credentials import Login
from pumice.cluster.last_good import last_good_name
from pumice.cluster.lease import LeaseTerms
from pumice.cluster.own_pod import own_namespace, pod_namespace
from pumice.cluster.settings import Address, Settings, WebhookSettings
from pumice.errors import InputError, did_you_mean
from pumice.manifests.stored_states import states_name
from pumice.model.values import parse_duration
from pumice.options import Options

_CONTROLLERS = ("volcano", "kueue")
_NAME = r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_VERBOSE = 4


@click.command(cls=GoCommand, context_settings={"show_default": True})
@click.option("--kubeconfig", metavar="FILE", help="Else $KUBECONFIG, the pod's service account or ~/.kube/config.")
@click.option("--context", metavar="NAME", help="A context of the kubeconfig.")
@click.option("--master", metavar="URL", help="The API server, in place of the kubeconfig's.")
@conf_options
@click.option("--scheduler-configmap", metavar="NAMESPACE/NAME", help="Take the conf straight from this ConfigMap.")
@click.option("--scheduler-name", multiple=True, default=["pumice"], help="Schedule pods of this name. Repeatable.")
@click.option("--controllers", multiple=True, metavar="volcano,kueue", help="Also do the work of their controllers.")
@click.option("--default-queue", default="default", help="The queue of jobs that name none.")
@click.option("--node-selector", multiple=True, metavar="KEY:VALUE", help="Use only nodes with one of these labels.")
@switch("--priority-class", "Take priorities from PriorityClasses.", default=True)
@click.option("--kube-api-qps", type=float, default=2000, help="Writes per second; 0 for no limit.")
@click.option("--kube-api-burst", type=click.IntRange(0), default=2000, help="Writes at once above that rate.")
@click.option("--resource-sync-timeout", default="60s", help="Give up starting if the cluster is still unreadable.")
@switch("--leader-elect", "Decide only while holding a Lease.")
@click.option("--leader-elect-resource-name", metavar="NAME", help="By default, the first scheduler name.")
@click.option("--leader-elect-resource-namespace", "--lock-object-namespace", help="By default, the pod's own.")
@click.option("--leader-elect-lease-duration", default="15s", help="How long a standby waits for a silent leader.")
@click.option("--leader-elect-renew-deadline", default="10s", help="How long a leader goes on without a renewal.")
@click.option("--leader-elect-retry-period", default="2s", help="The pause between renewals.")
@switch("--enable-healthz", "Serve /healthz and /readyz.")
@click.option("--healthz-address", default=":11251", metavar="[HOST]:PORT")
@click.option("--tls-cert-file", metavar="FILE", help="Serve health over HTTPS, with --tls-private-key-file.")
@click.option("--tls-private-key-file", metavar="FILE")
@switch("--enable-metrics", "Serve /metrics.")
@click.option("--listen-address", default=":8080", metavar="[HOST]:PORT", help="Where to serve /metrics.")
@switch("--metrics-secure", "Serve /metrics over HTTPS, and only for a token that RBAC allows.")
@click.option("--metrics-cert-dir", type=Path, metavar="DIR", help="Holds tls.crt and tls.key; else self-signed.")
@switch("--enable-webhooks", "Serve the admission webhooks of --controllers.")
@click.option("--webhook-address", default=":9443", metavar="[HOST]:PORT")
@click.option("--webhook-service", metavar="NAMESPACE/NAME", help="The Service through which they are called.")
@click.option("--webhook-cert-dir", type=Path, metavar="DIR", help="Holds tls.crt and tls.key; else Pumice makes them.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@click.option("-v", "--v", "verbosity", type=int, default=0, help=f"From {_VERBOSE} on, log debug lines too.")
@click.version_option(package_name="pumice", prog_name="pumice")
@click.pass_context
def command(ctx: click.Context, /, **flags: Any) -> None:
    """Schedule a cluster.

    vc-scheduler's other flags are accepted too; the log names those that have no effect.
    """
    from pumice.cluster import service

    settings = settings_of(flags)
    logs.configure(as_json=flags["log_format"] == "json", verbose=flags["verbosity"] >= _VERBOSE)
    for note in ctx.meta["ignored"]:
        logging.getLogger(__name__).warning("%s", note)
    sys.exit(service.run(settings))


def settings_of(flags: dict[str, Any]) -> Settings:
    tls = flags["tls_cert_file"], flags["tls_private_key_file"]
    if any(tls) and not all(tls):
        raise InputError("--tls-cert-file and --tls-private-key-file go together; give both")
    if (folder := flags["metrics_cert_dir"]) and not flags["metrics_secure"]:
        raise InputError("--metrics-cert-dir has no effect without --metrics-secure; add that")
    return Settings(
        login=Login(flags["kubeconfig"], flags["context"], flags["master"]),
        conf=_conf_location(flags),
        options=Options(
            scheduler_names=frozenset(flags["scheduler_name"]),
            controllers=frozenset(map(_controller, _split(flags["controllers"]))),
            default_queue=flags["default_queue"],
            node_selector=tuple(map(_label, _split(flags["node_selector"]))),
            priority_class=flags["priority_class"],
        ),
        component=flags["scheduler_name"][0],
        states=_states_address(flags),
        qps=flags["kube_api_qps"],
        burst=flags["kube_api_burst"],
        sync_timeout=_seconds(flags, "resource-sync-timeout"),
        lease=_lease(flags) if flags["leader_elect"] else None,
        health_address=_address(flags, "healthz-address") if flags["enable_healthz"] else None,
        health_tls=(Path(tls[0]), Path(tls[1])) if all(tls) else None,
        metrics_address=_address(flags, "listen-address") if flags["enable_metrics"] else None,
        metrics_secure=flags["metrics_secure"],
        metrics_tls=(folder / "tls.crt", folder / "tls.key") if folder else None,
        webhooks=_webhooks(flags),
    )


def _webhooks(flags: dict[str, Any]) -> WebhookSettings | None:
    service, folder = flags["webhook_service"], flags["webhook_cert_dir"]
    if not flags["enable_webhooks"]:
        if service or folder:
            raise InputError("--webhook-service and --webhook-cert-dir have no effect without --enable-webhooks")
        return None
    if not _split(flags["controllers"]):
        raise InputError("--enable-webhooks serves the webhooks of --controllers; name volcano, kueue or both")
    if not service:
        raise InputError("--enable-webhooks needs --webhook-service; write it like pumice-system/pumice-webhooks")
    return WebhookSettings(_address(flags, "webhook-address"), *_namespaced(service, "webhook-service"), folder)


def _split(values: Iterable[str]) -> list[str]:
    return [part for value in values for part in map(str.strip, value.split(",")) if part]


def _controller(name: str) -> str:
    if name not in _CONTROLLERS:
        raise InputError(f"--controllers takes volcano, kueue or both, not {name!r}{did_you_mean(name, _CONTROLLERS)}")
    return name


def _label(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([^\s:=!]+)\s*[:=]\s*([^\s:=]*)", text)):
        raise InputError(f"--node-selector: {text!r} is not a label; write it like pool:training")
    return match[1], match[2]


def _conf_location(flags: dict[str, Any]) -> ConfLocation:
    """Outside a pod a conf file has no last good conf: whoever starts Pumice there sees the error."""
    file, config_map, last_good = flags["scheduler_conf"], _config_map(flags), None
    if config_map:
        last_good = config_map[0], last_good_name(config_map[1])
    elif file and not flags["kubeconfig"] and pod_namespace():
        last_good = pod_namespace(), last_good_name(flags["scheduler_name"][0])
    return ConfLocation(file, config_map, flags["plugins_dir"], flags["ignore_unknown_plugins"], last_good)


def _states_address(flags: dict[str, Any]) -> tuple[str, str]:
    """Beside the conf's ConfigMap, or else where the Lease is."""
    namespace = flags["leader_elect_resource_namespace"] or own_namespace()
    namespace, name = _config_map(flags) or (namespace, flags["scheduler_name"][0])
    return namespace, states_name(name)


def _config_map(flags: dict[str, Any]) -> tuple[str, str] | None:
    if not (text := flags["scheduler_configmap"]):
        return None
    if flags["scheduler_conf"]:
        raise InputError("--scheduler-conf and --scheduler-configmap both name a conf; give one")
    return _namespaced(text, "scheduler-configmap")


def _namespaced(text: str, flag: str) -> tuple[str, str]:
    if not re.fullmatch(f"{_NAME}/{_NAME}", text):
        raise InputError(f"--{flag}: {text!r} is not NAMESPACE/NAME; write it like pumice-system/pumice")
    namespace, name = text.split("/")
    return namespace, name


def _seconds(flags: dict[str, Any], flag: str) -> float:
    try:
        return parse_duration(flags[flag.replace("-", "_")])
    except InputError as error:
        raise InputError(f"--{flag}: {error}") from None


def _address(flags: dict[str, Any], flag: str) -> Address:
    text = flags[flag.replace("-", "_")]
    if not (match := re.fullmatch(r"(.*):([0-9]{1,5})", text)) or int(match[2]) > 65535:
        raise InputError(f"--{flag}: {text!r} is not an address; write it like :8080 or 127.0.0.1:8080")
    return Address(match[1].strip("[]"), int(match[2]))


def _lease(flags: dict[str, Any]) -> LeaseTerms:
    periods = [f"leader-elect-{period}" for period in ("lease-duration", "renew-deadline", "retry-period")]
    duration, deadline, retry = (_seconds(flags, period) for period in periods)
    if not duration > deadline > retry > 0:
        raise InputError(f"leader election needs --{' > --'.join(periods)} > 0")
    name = flags["leader_elect_resource_name"] or flags["scheduler_name"][0]
    return LeaseTerms(flags["leader_elect_resource_namespace"] or own_namespace(), name, duration, deadline, retry)
