"""How `predicates`, which knows the devices, tells `nodeorder` which nodes a pod would like for them.

A score hook of its own would be called for every pod, in clusters without devices too.
"""

from collections.abc import Callable

from msgspec import Struct

from pumice.api import IntArray, Nodes


class DevicePreference(Struct, frozen=True, kw_only=True):
    """A base for the entries of `task.device_needs`."""

    merits: Callable[["DevicePreference", Nodes], IntArray] | None = None
    """Takes this entry and all nodes, and gives more to the better ones. None if all are as good."""
