"""The job plugin `svc`."""

from collections.abc import Iterator

from pumice.api import Arguments, hookimpl, kinds
from pumice.api.job_plugins import JobObject, JobPod, JobTask, VolcanoJob


class Svc:
    """Give each pod a DNS name, and tell the pods each other's."""

    creates = (kinds.CONFIG_MAP, kinds.SERVICE, kinds.NETWORK_POLICY)

    class Args(Arguments, rename="kebab"):
        publish_not_ready_addresses: bool = False
        disable_network_policy: bool = False
        inject_hosts_env: bool = True

    def __init__(self, args: Args) -> None:
        self.args = args

    @hookimpl
    def job_objects(self, job: VolcanoJob) -> Iterator[JobObject]:
        data = {}
        for task in job.tasks:
            hosts = job.hosts(task)
            data[f"{task.name.replace('-', '_')}.host"] = "\n".join(hosts)
            data.update(zip(_variables(task), (",".join(hosts), str(len(hosts))), strict=True))
        yield JobObject(kinds.CONFIG_MAP, f"{job.name}-svc", {"data": data})

        labels = {"volcano.sh/job-name": job.name, "volcano.sh/job-namespace": job.namespace}
        early = self.args.publish_not_ready_addresses
        service = {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": early}
        yield JobObject(kinds.SERVICE, job.name, {"spec": service})
        if not self.args.disable_network_policy:
            own_pods = {"podSelector": {"matchLabels": labels}}
            policy = {**own_pods, "policyTypes": ["Ingress"], "ingress": [{"from": [own_pods]}]}
            yield JobObject(kinds.NETWORK_POLICY, job.name, {"spec": policy})

    @hookimpl
    def prepare_pod(self, job: VolcanoJob, pod: JobPod) -> None:
        spec, hosts = pod.obj["spec"], f"{job.name}-svc"
        spec["hostname"] = spec.get("hostname") or job.pod_name(pod.task, pod.index)
        spec["subdomain"] = spec.get("subdomain") or job.name
        if self.args.inject_hosts_env:
            names = (name for task in job.tasks for name in _variables(task))
            pod.add_env({name: {"configMapKeyRef": {"name": hosts, "key": name}} for name in names}, init=True)
        pod.add_volume(hosts, {"configMap": {"name": hosts}}, {"mountPath": "/etc/volcano"}, init=True)


def _variables(task: JobTask) -> tuple[str, str]:
    prefix = f"VC_{task.name.replace('-', '_').upper()}"
    return f"{prefix}_HOSTS", f"{prefix}_NUM"
