"""A cluster to try things on: a real control plane, fake GPU nodes and Pumice, until Ctrl-C."""

import argparse
import contextlib
import signal
import sys
from pathlib import Path

from e2e.binaries import Unavailable, program
from e2e.controlplane import PUMICE, ControlPlane, load_crds
from e2e.objects import node


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `pumice run`.")
    parser.add_argument("--nodes", type=int, default=4, help="each has 64 CPUs and 8 GPUs (default: 4)")
    args, flags = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), ControlPlane() as plane:
            sys.exit(_serve(plane, args.nodes, flags))
    except Unavailable as error:
        sys.exit(str(error))


def _serve(plane, nodes, flags):
    plane.install_crds(load_crds())
    plane.start_controllers()
    plane.start_default_scheduler()
    plane.start_kubelet()
    plane.kube.create_all(node(f"node-{number}", cpu=64, gpu=8, memory="512Gi") for number in range(nodes))
    names = ["--scheduler-name=pumice", "--scheduler-name=volcano"]
    scheduler = plane.spawn("pumice", [*PUMICE, "run", *names, "--controllers=volcano,kueue", *flags])
    programs = f"{Path(program('kubectl')).parent}:{Path(PUMICE[0]).parent}"
    print(
        f"A cluster of {nodes} fake nodes is up; pods are marked Running, but no container starts.\n"
        "In another terminal:\n\n"
        f"  export KUBECONFIG={plane.kubeconfig} PATH={programs}:$PATH\n"
        """  kubectl run hello --image=pause --overrides='{"spec": {"schedulerName": "pumice"}}'\n"""
        "  kubectl get pods,podgroups -o wide\n\n"
        f"Pumice logs to {scheduler.log_file}. Ctrl-C removes everything.",
        flush=True,
    )
    scheduler.wait()
    return f"Pumice exited:\n{scheduler.log()[-2000:]}"


if __name__ == "__main__":
    main()
