"""Every hook by name, and the flags that turn hooks off."""

from pumice.hooks.declaration import specs_in
from pumice.hooks.specs import Admission, Devices, Eviction, Lifecycle, Ordering, Placement
from pumice.hooks.workload_specs import Workloads

GROUPS: tuple[type, ...] = (Lifecycle, Ordering, Admission, Placement, Devices, Eviction, Workloads)
SPECS = specs_in(GROUPS)
FLAGS = tuple(dict.fromkeys(spec.flag for spec in SPECS.values() if spec.flag))
