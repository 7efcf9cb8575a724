"""The writes that bind a PersistentVolumeClaim which waited for its first pod."""

from pumice.api import Object, Session, kinds, patch
from pumice_plugins.predicates.volumes.objects import SELECTED_NODE, Claim
from pumice_plugins.predicates.volumes.usage import Choice

RESEND_SECONDS = 5.0


class Binder:
    """Writes the choice for a claim into the API objects, and again every few seconds until it shows there."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sent: dict[str, tuple[Object, float]] = {}
        """For each claim's key, the object that was last patched for the claim, and when."""

    def forget(self, claim_key: str) -> None:
        self._sent.pop(claim_key, None)

    def send(self, claim: Claim, choice: Choice) -> None:
        """Set the chosen volume's `claimRef`, or name the node in the claim so that a volume is provisioned for it."""
        target = choice.volume.obj if choice.volume else claim.obj
        sent, when = self._sent.get(claim.key, (None, 0.0))
        if sent is target and self._session.now < when + RESEND_SECONDS:
            return
        self._sent[claim.key] = target, self._session.now
        if choice.volume:
            holder = {field: claim.obj["metadata"][field] for field in ("namespace", "name", "uid")}
            changes: Object = {
                "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
                "spec": {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **holder}},
            }
        else:
            changes = {"metadata": {"annotations": {SELECTED_NODE: choice.node.name}}}
        kind = kinds.VOLUME if choice.volume else kinds.VOLUME_CLAIM
        self._session.write(patch(kind, target, changes, unchanged=True))
