"""Device selectors, which are CEL expressions. The library is large, so only a cluster with selectors imports this.

The library has no types of Kubernetes' own. A quantity or a version is therefore passed as bytes: a letter for its
type, then one spelling for all equal values, so that `==` works.
"""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

from pumice.api import InputError, parse_quantity
from pumice_plugins.predicates.dra.objects import Attribute, DeviceSpec, qualified

_LONGEST = 10 * 1024  # The API server's limit.
_NUMBER, _WORDS = "(0|[1-9][0-9]{0,17})", r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_DOMAIN = re.compile(r"""\[\s*\??\s*["']([^"']*)["']\s*\]""")


class Selector:
    """One expression. `problem` says why it cannot be used at all."""

    def __init__(self, expression: str) -> None:
        self.problem = ""
        self._domains = _DOMAIN.findall(expression)
        if len(expression) > _LONGEST:
            self.problem = f"is longer than {_LONGEST} characters"
            return
        try:
            self._program = _environment().compile(expression)
        except RuntimeError as error:
            self.problem = f"does not compile: {_first_line(error)}"

    def verdict(self, driver: str, device: DeviceSpec) -> bool | str:
        """Whether it selects the device, or else what went wrong."""
        if self.problem:
            return f"a selector {self.problem}"
        try:
            result = self._program.eval(data={"device": self._variable(driver, device)})
        except InputError as error:
            return f"a selector fails: {error}"
        except RuntimeError as error:  # The library ends an evaluation after 10,000 iterations.
            self.problem = f"is too costly: {_first_line(error)}"
            return f"a selector {self.problem}"
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        why = _first_line(result.value()) if result.type() == cel.Type.ERROR else "it gives neither true nor false"
        return f"a selector fails: {why}"

    def _variable(self, driver: str, device: DeviceSpec) -> dict[str, Any]:
        def by_domain(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
            domains: dict[str, dict[str, Any]] = {domain: {} for domain in self._domains}  # An unknown one is empty.
            for name, value in values.items():
                domain, _, identifier = qualified(name, driver).partition("/")
                domains.setdefault(domain, {})[identifier] = value
            return domains

        attributes = {name: _value(each) for name, each in device.attributes.items() if each.value is not None}
        return {
            "driver": driver,
            "attributes": by_domain(attributes),
            "capacity": by_domain({name: _quantity(each.value) for name, each in device.capacity.items()}),
            "allowMultipleAllocations": bool(device.allow_multiple_allocations),
        }


selector = lru_cache(maxsize=1024)(Selector)


def _first_line(error: object) -> str:
    text = re.sub(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$", "", str(error).partition("\n")[0])
    return text[:200]


def _value(attribute: Attribute) -> object:
    return attribute.value if attribute.version is None else _version(attribute.version)


def _quantity(text: object) -> bytes:
    return _from_number(parse_quantity(text))


def _from_number(number: Fraction) -> bytes:
    return f"q{number}".encode()


def _number(value: bytes | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if value[:1] != b"q":
        raise InputError("it takes a quantity")
    return Fraction(value[1:].decode())


def _version(text: str) -> bytes:
    if not _VERSION.fullmatch(text):
        raise InputError(f"{text[:60]!r} is not a semantic version")
    return f"v{text.partition('+')[0]}".encode()


def _precedence(value: bytes) -> tuple[Any, ...]:
    """A version's sort key, which starts with its three numbers."""
    if not (match := _VERSION.fullmatch(value[1:].decode()) if value[:1] == b"v" else None):
        raise InputError("it takes a version")
    *numbers, prerelease = match.groups()
    words = [(0, int(word)) if word.isdecimal() else (1, word) for word in (prerelease or "").split(".")]
    return *map(int, numbers), not prerelease, words


def _compare(left: bytes, right: bytes) -> int:
    key: Callable[[bytes], Any] = _number if left[:1] == b"q" else _precedence
    return int(key(left) > key(right)) - int(key(left) < key(right))


def _is_integer(value: bytes) -> bool:
    return _number(value).denominator == 1 and abs(_number(value)) < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise InputError("the quantity is not an integer")
    return int(_number(value))


def _is_quantity(text: str) -> bool:
    try:
        parse_quantity(text)
    except InputError:
        return False
    return True


@cache
def _environment() -> cel.Env:
    kind = cel.Type
    value, text, truth, whole = kind.BYTES, kind.STRING, kind.BOOL, kind.INT
    Signature = tuple[cel.Type, list[cel.Type], Callable[..., Any]]
    functions: dict[str, list[Signature]] = {
        "quantity": [(value, [text], _quantity)],
        "isQuantity": [(truth, [text], _is_quantity)],
        "semver": [(value, [text], _version)],
        "isSemver": [(truth, [text], lambda given: bool(_VERSION.fullmatch(given)))],
    }
    methods: dict[str, list[Signature]] = {
        "compareTo": [(whole, [value, value], _compare)],
        "isLessThan": [(truth, [value, value], lambda a, b: _compare(a, b) < 0)],
        "isGreaterThan": [(truth, [value, value], lambda a, b: _compare(a, b) > 0)],
        "add": [
            (value, [value, other], lambda a, b: _from_number(_number(a) + _number(b))) for other in (value, whole)
        ],
        "sub": [
            (value, [value, other], lambda a, b: _from_number(_number(a) - _number(b))) for other in (value, whole)
        ],
        "sign": [(whole, [value], lambda a: _compare(a, b"q0"))],
        "isInteger": [(truth, [value], _is_integer)],
        "asInteger": [(whole, [value], _as_integer)],
        "asApproximateFloat": [(kind.DOUBLE, [value], lambda a: float(_number(a)))],
        "major": [(whole, [value], lambda a: _precedence(a)[0])],
        "minor": [(whole, [value], lambda a: _precedence(a)[1])],
        "patch": [(whole, [value], lambda a: _precedence(a)[2])],
    }
    declarations = [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"{name}_{number}", result, parameters, is_member=name in methods, impl=function)
                for number, (result, parameters, function) in enumerate(signatures)
            ],
        )
        for name, signatures in (functions | methods).items()
    ]
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={"device": kind.Map(text, kind.DYN)}, extensions=extensions, functions=declarations)
