"""Why a HyperNode is refused. Its CRD checks the rest."""

from collections.abc import Iterator

import re2

from pumice.manifests.fields import dig
from pumice.manifests.kinds import Object
from pumice.manifests.problems import require

_QUIET = re2.Options()
_QUIET.log_errors = False


def hypernode_problems(hypernode: Object) -> Iterator[str]:
    members = dig(hypernode, "spec", "members") or ()
    yield from require(members, "spec.members", "a HyperNode needs at least one")
    for index, member in enumerate(members):
        pattern = str(dig(member, "selector", "regexMatch", "pattern") or "")
        try:
            re2.compile(pattern, _QUIET)
        except re2.error:
            yield f"spec.members[{index}].selector.regexMatch.pattern: {pattern[:100]!r} is not a regular expression"
