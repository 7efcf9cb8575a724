"""A blocking client for tests. It shares no code with the one under test.

A resource is named as for kubectl: "pods", "queues", or with its group where that is ambiguous:
"jobs" is the built-in kind and "jobs.batch.volcano.sh" is Volcano's.
"""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import urllib3
import yaml


class Refused(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text[:800]}")
        self.status = status


class Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace=None, name=None):
        root = "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"
        scope = f"/namespaces/{namespace}" if self.namespaced and namespace else ""
        return f"{root}{scope}/{self.plural}" + (f"/{name}" if name else "")


def eventually(check, timeout=30.0, every=0.05):
    """Call `check` until it returns something true without a failed assertion or a missing key, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout:g} s"
            return result
        except (AssertionError, LookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(every)


@contextlib.contextmanager
def tolerating(*statuses):
    try:
        yield
    except Refused as error:
        if error.status not in statuses:
            raise


class Kube:
    def __init__(self, url, ca_file, token):
        self._headers = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.connection_from_url(url, ca_certs=str(ca_file), maxsize=64, retries=False)
        self._resources = {}

    def call(self, method, path, body=None, content_type="application/json"):
        headers = {**self._headers, "Content-Type": content_type}
        data = None if body is None else json.dumps(body, default=str)
        reply = self._pool.request(method, path, body=data, headers=headers, timeout=60)
        if reply.status >= 300:
            raise Refused(reply.status, reply.data.decode())
        return reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.data.decode()

    def resource(self, name):
        """Look up "plural", "plural.group" or (apiVersion, kind)."""
        if name not in self._resources:
            self.discover()
        return self._resources[name]

    def discover(self):
        found, groups = {}, self.call("GET", "/apis")["groups"]
        for api_version in ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]:
            with tolerating(404, 503):
                for entry in self.call("GET", Resource(api_version, "", False).path().rstrip("/"))["resources"]:
                    if "/" not in (plural := entry["name"]):
                        for key in (plural, f"{plural}.{api_version.split('/')[0]}", (api_version, entry["kind"])):
                            found.setdefault(key, Resource(api_version, plural, entry["namespaced"]))
        self._resources = found

    def get(self, resource, name, namespace="default"):
        """The object, or a LookupError."""
        with tolerating(404):
            return self.call("GET", self.resource(resource).path(namespace, name))
        raise LookupError(f"{resource}/{name} does not exist")

    def list(self, resource, namespace=None, labels=""):
        return self.call("GET", f"{self.resource(resource).path(namespace)}?labelSelector={labels}")["items"]

    def names(self, resource, namespace=None, labels=""):
        return {obj["metadata"]["name"] for obj in self.list(resource, namespace, labels)}

    def create(self, obj):
        return self.call("POST", self._path_of(obj), obj)

    def create_all(self, objects):
        """Create many objects, in no particular order."""
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(self.create, objects))

    def apply(self, *manifests):
        """Apply objects or YAML texts in order, on the server's side."""
        for manifest in manifests:
            for obj in filter(None, yaml.safe_load_all(manifest)) if isinstance(manifest, str) else [manifest]:
                path = f"{self._path_of(obj)}/{obj['metadata']['name']}?fieldManager=e2e&force=true"
                self.call("PATCH", path, obj, "application/apply-patch+yaml")

    def patch(self, resource, name, changes, namespace="default", subresource=""):
        path = f"{self.resource(resource).path(namespace, name)}/{subresource}".rstrip("/")
        return self.call("PATCH", path, changes, "application/merge-patch+json")

    def delete(self, resource, name, namespace="default", **options):
        path = self.resource(resource).path(namespace, name)
        self.call("DELETE", path, {"propagationPolicy": "Background", **options})

    def watch(self, resource, fields="", since="0"):
        """Yield (type, object), starting with what exists or after a resource version, until the server hangs up."""
        path = f"{self.resource(resource).path()}?watch=1&resourceVersion={since}&fieldSelector={fields}"
        for line in self._pool.request("GET", path, headers=self._headers, preload_content=False, timeout=None):
            event = json.loads(line)
            if event.get("type", "ERROR") == "ERROR":
                return
            yield event["type"], event["object"]

    def bound(self, prefix="", namespace=None):
        """Node names by pod name, for the pods with this prefix that are on a node and not being deleted."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self.list("pods", namespace)
            if pod["metadata"]["name"].startswith(prefix)
            and pod["spec"].get("nodeName")
            and "deletionTimestamp" not in pod["metadata"]
        }

    def events(self, reason, about=""):
        """The events with this reason about objects whose names start with `about`."""
        events = self.list("events")
        return [e for e in events if e.get("reason") == reason and e["involvedObject"]["name"].startswith(about)]

    def finish_pod(self, name, phase="Succeeded", exit_code=None, namespace="default"):
        """End a running pod, as its kubelet would."""
        code = int(phase == "Failed") if exit_code is None else exit_code
        ended = {"ready": False, "restartCount": 0, "imageID": "", "state": {"terminated": {"exitCode": code}}}
        containers = self.get("pods", name, namespace)["spec"]["containers"]
        statuses = [{"name": container["name"], "image": container["image"], **ended} for container in containers]
        self.patch("pods", name, {"status": {"phase": phase, "containerStatuses": statuses}}, namespace, "status")

    def _path_of(self, obj):
        return self.resource((obj["apiVersion"], obj["kind"])).path(obj["metadata"].get("namespace", "default"))
