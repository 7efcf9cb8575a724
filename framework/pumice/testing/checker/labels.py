"""Kubernetes' label selectors, node selector terms and tolerations."""

from collections.abc import Iterable

from pumice.testing.checker.amounts import Json, dig


def selects(selector: Json | None, labels: Json) -> bool:
    """Whether a label selector matches. An empty selector matches everything, and an absent one nothing."""
    return (
        selector is not None
        and dig(selector, "matchLabels").items() <= labels.items()
        and all(_meets(rule, labels) for rule in dig(selector, "matchExpressions"))
    )


def selects_node(terms: Iterable[Json], name: str, labels: Json) -> bool:
    """Whether any term of a required node affinity matches. An empty term matches no node."""
    return any(
        (term.get("matchExpressions") or term.get("matchFields"))
        and all(_meets(rule, labels) for rule in dig(term, "matchExpressions"))
        and all(_meets(rule, {"metadata.name": name}) for rule in dig(term, "matchFields"))
        for term in terms
    )


def tolerates(tolerations: Iterable[Json], taint: Json) -> bool:
    """A toleration that compares numbers is taken to match; `Pod.unknown_rule` reports it."""
    return any(
        (toleration.get("key") or taint["key"]) == taint["key"]
        and (toleration.get("effect") or taint["effect"]) == taint["effect"]
        and ((toleration.get("operator") or "Equal") != "Equal" or _value(toleration) == _value(taint))
        for toleration in tolerations
    )


def _value(taint_or_toleration: Json) -> str:
    return taint_or_toleration.get("value") or ""


def _meets(rule: Json, labels: Json) -> bool:
    value, listed = labels.get(rule["key"]), rule.get("values") or []
    match rule["operator"]:
        case "In":
            return value in listed
        case "NotIn":
            return value not in listed
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    try:
        difference = int(value or "") - int(listed[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if rule["operator"] == "Gt" else difference < 0
