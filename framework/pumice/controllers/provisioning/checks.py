"""Whether an AdmissionCheck for ProvisioningRequests can be used."""

from collections.abc import Iterable

from pumice.controllers.base import Controller, Effect
from pumice.errors import InputError
from pumice.manifests.kinds import ADMISSION_CHECK, PROVISIONING_REQUEST_CONFIG, Kind
from pumice.manifests.kueue.provisioning import PROVISIONING_REQUEST, config_of, is_provisioning
from pumice.manifests.kueue.status import Status


class CheckStatus(Controller[str]):
    """Writes the condition Active, without which the check's ClusterQueues admit nothing. Keys are checks' names."""

    kinds = (ADMISSION_CHECK, PROVISIONING_REQUEST_CONFIG, PROVISIONING_REQUEST)
    needs = ((ADMISSION_CHECK, "patch status"),)

    def listed(self, kind: Kind) -> Iterable[str]:
        return [name for name, check in self.store.all(ADMISSION_CHECK).items() if is_provisioning(check)]

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        check = self.store.get(ADMISSION_CHECK, key)
        if not (check and is_provisioning(check)):
            return ()
        status = Status(ADMISSION_CHECK, check, now)
        try:
            config_of(self.store, check)
        except InputError as error:
            status.set("Active", False, "BadParametersRef", str(error))
        else:
            if self.store.api_version(PROVISIONING_REQUEST):
                status.set("Active", True, "Active", "The admission check is active")
            else:
                status.set("Active", False, "NoAutoscaler", f"The CRD {PROVISIONING_REQUEST} is not installed")
        return status.writes()
