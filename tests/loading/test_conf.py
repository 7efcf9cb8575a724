import json
import textwrap
from typing import Annotated, Literal

import msgspec
import pytest
from pytest import param

from pumice.api import Arguments, Duration, InputError, hookimpl
from pumice.loading import load_conf, parse_conf


class Plain:
    @hookimpl
    def job_order(self, job):
        return 0


class Limits(msgspec.Struct, forbid_unknown_fields=True):
    kind: Literal["Least", "Most"] = "Least"
    weight: int = 1


class Typed(Plain):
    class Args(Arguments):
        ignored = ("legacy", "old.*")
        weight: Annotated[int, msgspec.Meta(ge=0)] = msgspec.field(name="typed.weight", default=1)
        each: dict[str, int] = msgspec.field(name="typed.resources.*", default={})
        names: str = msgspec.field(name="typed.resources", default="")
        hierarchy: bool = msgspec.field(name="enableHierarchy", default=False)
        strict: bool = False
        factor: float = 1.0
        wait: Duration | None = None
        zones: tuple[str, ...] = ()
        limits: dict[str, Limits] = {}
        either: bool | Limits = False

        def __post_init__(self):
            if self.factor < 1:
                raise ValueError("factor must be at least 1")

    def __init__(self, args):
        self.args = args


class Act:
    class Args(Arguments):
        rounds: int = 1

    def __init__(self, args):
        self.args = args

    def run(self, session):
        pass


EXTRA = {"plain": Plain, "typed": Typed, "act": Act}
HEAD = "actions: act\ntiers:\n- plugins:\n"


def parse(text, **options):
    return parse_conf(text, "my.conf", extra=EXTRA, **options)


def with_arguments(line):
    return f"{HEAD}  - name: typed\n    arguments:\n      zones: []\n      {line}\n"


def test_reads_tiers_flags_and_configurations():
    conf = parse(
        "actions: 'act ,act'\nconfigurations: [{name: act, arguments: {rounds: 3}}]\n"
        "tiers:\n- plugins: [{name: plain, enableJobOrder: false, enabledVictim: 'false', enablePredicate: true}]\n"
        "- plugins: [{name: typed, enableHierarchy: true}]\n"
    )
    assert [(entry.name, entry.args.rounds) for entry in conf.actions] == [("act", 3), ("act#2", 3)]
    plain, typed = conf.plugins
    assert (plain.tier, plain.args, plain.disabled) == (0, None, {"enableJobOrder", "enabledVictim"})
    assert (typed.tier, typed.create().args.hierarchy) == (1, True)
    assert conf.warnings == ()


def test_the_default_conf_loads_without_warnings():
    conf = load_conf(None)
    assert [entry.name for entry in conf.actions] == ["enqueue", "allocate", "backfill", "reclaim", "preempt"]
    assert conf.warnings == ()


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("typed.weight: '10'", "weight", 10),
        ("typed.weight:", "weight", 1),
        ("strict: 'T'", "strict", True),
        ("factor: 2", "factor", 2.0),
        ("wait: 1h2m3s", "wait", 3723.0),
        ("wait: 90", "wait", 90.0),
        ("typed.resources: nvidia.com/gpu", "names", "nvidia.com/gpu"),
        ("typed.resources.nvidia.com/gpu: 2", "each", {"nvidia.com/gpu": 2}),
        ("limits: {cpu: {kind: Most}}", "limits", {"cpu": Limits("Most")}),
        ("either: {weight: '2'}", "either", Limits(weight=2)),
        ("either: 'true'", "either", True),
    ],
)
def test_arguments_are_read_as_people_spell_them(line, name, value):
    assert getattr(parse(with_arguments(line)).plugins[0].args, name) == value


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        param(f"{HEAD}  - name: gnag", 4, "unknown plugin 'gnag'; did you mean 'gang'?", id="misspelt plugin"),
        param("actions: alocate", 1, "did you mean 'allocate'?", id="misspelt action"),
        param("actions: act,", 1, "extra comma", id="trailing comma"),
        param("actions: [act]", 1, "one string", id="list of actions"),
        param("tiers: []\naction: act", 2, "rename 'action'", id="misspelt actions key"),
        param("- a\n- b", 1, "must be a mapping", id="a list"),
        param(f"{HEAD}  - plain", 4, "`- name: plain`", id="bare plugin name"),
        param("actions: act\ntiers:\n- name: plain", 3, "below `- plugins:`", id="tier without plugins"),
        param(f"{HEAD}  - name: plain\n    enableJobOrder: maybe", 5, "true or false", id="flag"),
        param(f"{HEAD}  - name: plain\n    arguments: {{a: 1}}", 5, "it takes none", id="needless argument"),
        param(f"{HEAD}  - name: proportion\n  - {{name: drf, enableHierarchy: true}}", 5, "conflicts", id="hdrf"),
        param("actions: act\nmetrics: prometheus", 2, "must be a mapping", id="metrics as text"),
        param(f"{HEAD}  - name: no.such.module:A", 4, "no module 'no.such.module'", id="missing module"),
        param(f"{HEAD}  - name: json:JSONEncode", 4, "did you mean 'JSONEncoder'?", id="missing class"),
        param(f"{HEAD}  - name: json:loads", 4, "not a class", id="a function"),
        param("actions: plain", 1, "`run(self, session)`", id="a plugin as an action"),
        param(with_arguments("typed.wieght: 1"), 7, "did you mean 'typed.weight'?", id="misspelt argument"),
        param(with_arguments("typed.weight: ten"), 7, "a whole number, at least 0, not 'ten'", id="type"),
        param(with_arguments("typed.weight: -1"), 7, "at least 0", id="bound"),
        param(with_arguments("factor: .nan"), 7, "factor", id="nan"),
        param(with_arguments("wait: 5 minutes"), 7, "such as 90s", id="duration"),
        param(with_arguments("typed.resources.gpu: x"), 7, "'typed.resources.gpu' must be", id="prefixed"),
        param(with_arguments("limits:\n        cpu: {kind: most}"), 8, "did you mean 'Most'?", id="nested"),
        param(with_arguments("enableHierarchy: true"), 7, "beside `name`", id="flag among arguments"),
        param(with_arguments("factor: 0.5"), 5, "factor must be at least 1", id="the plugin's own check"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_fix(text, line, words):
    with pytest.raises(InputError) as caught:
        parse(text)
    assert str(caught.value).startswith(f"my.conf:{line}: ")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (f"{HEAD}  - name: plain\n    enableOverused: false", 5, "did you mean 'enabledOverused'?"),
        (f"{HEAD}  - name: plain\n    enableHierarchy: true", 5, "no effect"),
        (f"{HEAD}  - name: plain\n  - name: plain", 5, "named twice"),
        (f"{HEAD}  - name: plain\nconfiguration: []", 5, "did you mean 'configurations'?"),
        (f"{HEAD}  - name: plain\nconfigurations:\n- name: preempt", 6, "not among the actions"),
        (f"{HEAD}  - name: plain\nmetrics: {{type: prometheus}}", 5, "no effect"),
        (with_arguments("old.thing: 1"), 7, "'old.thing' has no effect"),
    ],
)
def test_what_has_no_effect_gets_a_warning(text, line, words):
    (warning,) = parse(text).warnings
    assert warning.startswith(f"my.conf:{line}: ")
    assert words in warning


def test_unknown_plugins_can_be_ignored():
    text = "actions: act, no:Act\ntiers:\n- plugins: [{name: in-house, arguments: {a: 1}}, {name: gnag}, {name: plain}]"
    conf = parse(text, ignore_unknown_plugins=True)
    assert [entry.name for entry in (*conf.actions, *conf.plugins)] == ["act", "plain"]
    assert len(conf.warnings) == 3


def test_repeated_plugins_get_names_of_their_own():
    conf = parse(f"{HEAD}  - name: plain\n  - name: plain\n  - {{name: plain, alias: third}}")
    assert [entry.name for entry in conf.plugins] == ["plain", "plain#2", "third"]


CONF = "actions: allocate\ntiers:\n- plugins:\n  - name: gang\n"
BLOCK = "data:\n  volcano-scheduler.conf: |\n" + textwrap.indent(CONF, "    ")
CONFIG_MAP = {"kind": "ConfigMap", "data": {"a.conf": CONF, "notes.txt": "x"}}


@pytest.mark.parametrize(
    "data",
    [
        param(BLOCK.encode(), id="without kind"),
        param(f"kind: Namespace\n---\nkind: ConfigMap\n{BLOCK}---\n".encode(), id="among other objects"),
        param(BLOCK.replace("|", "").encode(), id="without the bar"),
        param(json.dumps(CONFIG_MAP).encode(), id="json"),
        param(json.dumps({"kind": "List", "items": [CONFIG_MAP]}).encode(), id="list"),
        param(BLOCK.replace("\n", "\r\n").encode("utf-8-sig"), id="notepad"),
        param(CONF.encode("utf-16"), id="powershell"),
    ],
)
def test_a_conf_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "conf").write_bytes(data)
    conf = load_conf(tmp_path / "conf")
    assert ([entry.name for entry in conf.plugins], conf.warnings) == (["gang"], ())


def test_a_mistake_inside_a_config_map_has_the_line_of_the_file():
    with pytest.raises(InputError, match=r"^my\.conf:7: unknown plugin"):
        parse(f"kind: ConfigMap\n{BLOCK.replace('gang', 'gnag')}")


@pytest.mark.parametrize(
    ("data", "words"),
    [(None, "No such file"), (b"# nothing\n", "is empty"), (b"#" * (2**20 + 1), "at most 1 MiB")],
    ids=["missing", "empty", "huge"],
)
def test_a_file_that_is_no_conf_is_refused(tmp_path, data, words):
    if data:
        (tmp_path / "conf").write_bytes(data)
    with pytest.raises(InputError, match=words):
        load_conf(tmp_path / "conf")
