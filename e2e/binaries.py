"""Where etcd, the Kubernetes servers, kubectl and helm come from."""

import asyncio
import fcntl
import functools
import os
from pathlib import Path

PACKAGES = ["etcd", "kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "kubernetes-helm"]


class Unavailable(Exception):
    """A program cannot be had on this machine."""


def program(name):
    path = _folder() / name
    if not os.access(path, os.X_OK):
        raise Unavailable(f"{name} is not in {path.parent}; put it there, or unset $K8S_BIN to have it installed")
    return str(path)


@functools.cache
def _folder():
    if given := os.environ.get("K8S_BIN"):
        return Path(given)
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pumice" / "kubernetes-1.34"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            try:
                asyncio.run(_install(prefix))
            except Exception as error:
                raise Unavailable(
                    f"could not install {', '.join(PACKAGES)} from conda-forge ({error}); "
                    "set $K8S_BIN to a folder that holds their programs"
                ) from error
            (prefix / "complete").touch()
    return prefix / "bin"


async def _install(prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
