"""Helm releases with the shape of Volcano's and Kueue's: Deployments, confs, webhooks and the versions of their CRDs.

No container runs, and no Service exists, so their admission webhooks answer nobody. The conversion webhook is real.
"""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from e2e.controlplane import ROOT

VOLCANO_CONF = """actions: "enqueue, allocate, backfill"
tiers:
- plugins: [{name: priority}, {name: gang}]
- plugins: [{name: predicates}, {name: proportion}]
"""
KUEUE_CONFIGURATION = """apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
webhook: {port: 9443}
fairSharing: {preemptionStrategies: [LessThanInitialShare]}
integrations: {frameworks: [batch/job, example.org/render]}
"""
CONVERTED = ("clusterqueues", "cohorts", "localqueues", "workloads")


class ConversionWebhook(ThreadingHTTPServer):
    """Converts Kueue's objects between v1beta1 and v1beta2, on loopback, while `up` is true. Use it in a `with`."""

    up = True

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Converter)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*plane.authority.issue("conversion"))
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        authority = base64.b64encode(plane.authority.file.read_bytes()).decode()
        self.client_config = {"url": f"https://127.0.0.1:{self.server_port}/convert", "caBundle": authority}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Converter(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.up:
            return self.send_error(503)
        request = review.pop("request")
        version = request["desiredAPIVersion"]
        old, new = ("cohort", "cohortName") if version.endswith("v1beta2") else ("cohortName", "cohort")
        for obj in request["objects"]:
            obj["apiVersion"] = version
            if old in obj.get("spec", {}):
                obj["spec"][new] = obj["spec"].pop(old)
        answer = {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": request["objects"]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps(review | {"response": answer}).encode())

    def log_message(self, *_):
        pass


def install(plane, folder, name, objects):
    """Install or upgrade a release of these objects, in the namespace NAME-system."""
    (templates := folder / name / "templates").mkdir(parents=True, exist_ok=True)
    (folder / name / "Chart.yaml").write_text(f"{{apiVersion: v2, name: {name}, version: 1.0.0}}")
    (templates / "all.yaml").write_text(yaml.safe_dump_all(json.loads(json.dumps(objects))))
    plane.run("helm", "upgrade", "--install", name, folder / name, "-n", f"{name}-system", "--create-namespace")


def volcano():
    scheduler = _with_conf("volcano-scheduler", "volcanosh/vc-scheduler", "scheduler-conf", "v.conf", VOLCANO_CONF)
    hook = _webhook("validatejob.volcano.sh", "volcano", "/jobs/validate", "batch.volcano.sh", "Ignore")
    return [
        *_crds("volcano"),
        *scheduler,
        _deployment("volcano-controllers", "volcanosh/vc-controller-manager"),
        _deployment("volcano-admission", "volcanosh/vc-webhook-manager"),
        hook,
    ]


def kueue(conversion, stored):
    """Kueue 0.15 stores v1beta1, and later releases v1beta2. All of them serve both."""
    crds = _crds("kueue")
    for spec in (crd["spec"] for crd in crds):
        spec["versions"] = [each | {"storage": each["name"] == stored} for each in reversed(spec["versions"])]
        if spec["names"]["plural"] in CONVERTED:
            webhook = {"clientConfig": conversion.client_config, "conversionReviewVersions": ["v1"]}
            spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    image = f"kueue/kueue:v0.{15 if stored == 'v1beta1' else 16}.0"
    visibility = {"group": "visibility.kueue.x-k8s.io", "version": "v1beta2", "insecureSkipTLSVerify": True}
    visibility |= {"groupPriorityMinimum": 100, "versionPriority": 100, "service": _service("kueue")}
    rbac = "rbac.authorization.k8s.io"
    own_role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "kueue-manager-role"}
    return [
        *crds,
        *_with_conf("kueue-controller-manager", image, "config", "manager.yaml", KUEUE_CONFIGURATION),
        _webhook("vjob.kb.io", "kueue", "/validate-kueue-x-k8s-io-v1beta2-workload", "batch", "Fail"),
        _object("apiregistration.k8s.io/v1", "APIService", "v1beta2.visibility.kueue.x-k8s.io", spec=visibility),
        _object(f"{rbac}/v1", "ClusterRoleBinding", "kueue-manager", roleRef=own_role),
        *(_object(f"{rbac}/v1", "ClusterRole", f"kueue-{name}-role") for name in ("manager", "job-editor")),
    ]


def _crds(project):
    return list(yaml.load_all((ROOT / f"deploy/crds/{project}.yaml").read_bytes(), yaml.CSafeLoader))


def _object(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _deployment(name, image, volumes=(), **container):
    pod = {"containers": [{"name": "main", "image": image, **container}], "volumes": volumes}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template}
    return _object("apps/v1", "Deployment", name, spec=spec)


def _with_conf(name, image, flag, key, text):
    volume, mount = {"name": "conf", "configMap": {"name": f"{name}-configmap"}}, {"name": "conf", "mountPath": "/conf"}
    return [
        _object("v1", "ConfigMap", f"{name}-configmap", data={key: text}),
        _deployment(name, image, [volume], args=[f"--{flag}=/conf/{key}"], volumeMounts=[mount]),
    ]


def _service(project):
    return {"namespace": f"{project}-system", "name": "absent"}


def _webhook(name, project, path, group, on_failure):
    hook = {
        "name": name,
        "clientConfig": {"service": _service(project) | {"path": path}},
        "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["jobs"]}],
        "failurePolicy": on_failure,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return _object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", project, webhooks=[hook])
