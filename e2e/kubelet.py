"""Stands in for every node's kubelet: bound pods become Running, and deleted ones go after a short shutdown."""

import contextlib
import datetime
import threading

from urllib3.exceptions import HTTPError

from e2e.kube import Refused

SHUTDOWN = "e2e/shutdown-seconds"
"""An annotation for a pod that should take longer to go."""


class Kubelet(threading.Thread):
    def __init__(self, kube):
        super().__init__(name="kubelet", daemon=True)
        self._kube = kube
        self.stopped = threading.Event()

    def run(self):
        while not self.stopped.wait(0.1):
            with contextlib.suppress(HTTPError, Refused, ValueError):
                for change, pod in self._kube.watch("pods", "spec.nodeName!="):
                    if change != "DELETED":
                        self._tend(pod)

    def _tend(self, pod):
        meta = pod["metadata"]
        if meta.get("deletionGracePeriodSeconds"):
            timer = threading.Timer(float(meta.get("annotations", {}).get(SHUTDOWN, 0.2)), self._remove, [meta])
            timer.daemon = True
            timer.start()
        elif pod["status"]["phase"] == "Pending" and "deletionTimestamp" not in meta:
            now = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
            ready = {"type": "Ready", "status": "True", "lastTransitionTime": now}
            self._send(
                "PATCH",
                meta,
                "/status",
                {
                    "metadata": {"resourceVersion": meta["resourceVersion"]},
                    "status": {"phase": "Running", "startTime": now, "conditions": [ready]},
                },
                "application/strategic-merge-patch+json",
            )

    def _remove(self, meta):
        self._send("DELETE", meta, "", {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})

    def _send(self, method, meta, subresource, *body):
        # A refusal means that the pod changed, and a lost server that the watch starts over: both bring it back.
        with contextlib.suppress(HTTPError, Refused):
            self._kube.call(method, f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}{subresource}", *body)
