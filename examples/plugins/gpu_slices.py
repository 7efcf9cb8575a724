"""A plugin for devices: several pods share one GPU."""

from collections import Counter

from pumice.api import Device, DeviceNeeds, Node, Reason, Task, hookimpl

PERCENT = "example.com/gpu-percent"  # a node offers 100 for each of its GPUs
INDEX = "example.com/gpu-index"  # tells the node's device plugin which GPU the pod has


class GpuSlices:
    """Give each pod its percentage of one GPU: the fullest that has room."""

    device_resources = (PERCENT,)

    @hookimpl
    def read_devices(self, task: Task) -> DeviceNeeds | None:
        percent, index = task.request.get(PERCENT), task.annotations.get(INDEX)
        return DeviceNeeds(percent, held=(Device(index, amounts=(percent,)),) if index else ()) if percent else None

    @hookimpl
    def filter_node(self, task: Task, node: Node) -> Reason | None:
        return devices if isinstance(devices := self.assign_devices(task, node), Reason) else None

    @hookimpl
    def assign_devices(self, task: Task, node: Node) -> list[Device] | Reason | None:
        if not (percent := task.request.get(PERCENT)):
            return None
        free = Counter({str(index): 100 for index in range(node.allocatable.get(PERCENT, 0) // 100)})
        for other in node.tasks:
            free.subtract({gpu.name: gpu.amounts[0] for gpu in self.gpus(other) if other.state.stays})
        index = min((index for index in free if free[index] >= percent), key=free.__getitem__, default=None)
        return Reason("no GPU with enough room") if index is None else [Device(index, amounts=(percent,))]

    @hookimpl
    def bind_annotations(self, task: Task) -> dict[str, str] | None:
        return {INDEX: gpus[0].name} if (gpus := self.gpus(task)) else None

    def gpus(self, task: Task) -> list[Device]:
        return [device for device in task.devices if device.plugin == "gpu-slices"]
