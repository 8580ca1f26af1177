"""The fuzz targets, each with its check, its seed inputs and a dictionary of tokens."""

from collections.abc import Callable
from typing import NamedTuple

from configsvc.documents.schema_reader import ITEM_TYPES, OPTIONS
from configsvc.documents.value_reader import value_kinds
from fuzz import documents, files, rollouts, values, workspaces


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: list[bytes]
    words: list[bytes]


def _target(check: Callable[[bytes], None], seeds: list[str | bytes], words: str) -> Target:
    encoded = [seed if isinstance(seed, bytes) else seed.encode() for seed in seeds]
    return Target(check, encoded, [word.encode() for word in words.split(" ")])


_ODD = "\x85 \u2028 \ufeff \xa0 \u00b2 \u0663 \U0001f600 \r\n"
_YAML = _ODD + r" &a *a <<: --- ... | >- |+ |2 ? ~ null {} [] \U0000d800 \0 %YAML"
_DOCUMENTS = [
    "# top\na: 1  # one\nb: &x {c: 'two', d: [3, ~]}\ne: *x\n",
    "a: |\n  text\n\nb:\n  <<: &m {c: 1}\n  d:\n  - x\n  - {y: z}\n",
    '{a: "q\\n", ? b : {c: , d}}',
]
_WORKSPACES = [
    """variables:
  a: {type: int, min: 1, max: 9, default: 2, distinct: true}
  p: {secret: true, default: {vault: s/p#k}}
  u: {type: url, default: {template: "x://${a}:${p}@${env:H}"}}
rules: [{check: a > 0, message: m}]
\fa: {expr: 1 + 2}\fuses: [g]\nvariables: {o: {parameter: true, required: false}}\fa: 4\fg.p: {env: P}\fextends: Dev""",
    """variables:
  d: {type: date, format: "%d/%m/%Y", choices: [01/02/2026]}
  l: {type: list, items: decimal, max_length: 3, default: [1.5]}
  j: {type: json, default: {k: [1e3, true]}}
  h: {per_customer: true, pattern: "[a-z]+", required: false}
connection: {driver: mysql, host: "${h}"}
\fd: 01/02/2026\fuses: [g.d, {group: g, prefix: x_}]\nreturns: {r: {}}\nload: [f]\fx_l: {file: f}\fg.h: c""",
]

TARGETS = {
    "template": _target(values.template, ["a $$ ${ b.c } ${env:X}$", "~/x"], _ODD + " ${ ${env: $$ }"),
    "reference": _target(values.reference, ["secret/a b/c#d#key"], _ODD + " /../ /./ // ${"),
    "expression": _target(
        values.expression,
        [
            "[n + size(l), s.split(',')[0] + r'\\n'] // n",
            "l.map(n, n + s).join('-').replace('a', \"b\")",
            "j.k.exists(x, x == n) || has(j.s) ? 1.5e3 : .5",
            ".5e33",
            "[db.host, `pool-max` * 2.0, nothing == null, strftime(day, '%Y'), run.environment in ['dev']]",
            "[int(password), {'a': b}[password], '%s'.format([password])]",
        ],
        ".all(x, .filter(x, .exists_one(x, ''' b' 1u 0x1F 1e-3 .? type( string( bytes( double( timestamp( duration( "
        "'1h' in null .substring( .matches( .charAt( strings.quote( urlencode( password day g.n run.now v0 ctx_ \u0663",
    ),
    "number": _target(values.number, ["1,000.50", "-1e3", "20 000"], _ODD + " ,000 .000 e999 e-999 \u2212 \u2019"),
    "date": _target(
        values.date,
        ["2026-12-30T10:00:00+02:00", "30th Dec 2026, 1:05 pm UTC", "%d/%m/%y %H:%M%z\n01/02/26 10:00Z"],
        _ODD + " %Y %j %b %f %z %Z %p %I %G %V %u %c 0001 9999 +23:59 24:00 W01",
    ),
    "structure": _target(
        values.structure,
        ['[1, 2.50, "a\\u00e9", {"k": null}]', "a, b", "1, 2", '["2026-01-02", "x://y"]'],
        r"\ud800 \u0000 1e999 NaN true [[[[[[[[ ]]]]]]]]",
    ),
    "url": _target(
        values.database_url,
        [
            "mysql://u:hunter2Zq@[::1]:3306/d?ssl&a=%40",
            "jdbc:sqlserver://h\\i:1;databaseName=d;password={hunter2Zq}}}",
            "jdbc:oracle:thin:u/hunter2Zq@(DESCRIPTION=(HOST=h)(PORT=1)(SID=s))",
        ],
        "jdbc: postgresql:// @// user= port= service_name= ,h2:1 hunter2Zq",
    ),
    "builder": _target(documents.builder, [*_DOCUMENTS], _YAML),
    "splice": _target(
        documents.splice, [f"{d}\f{e}" for d in _DOCUMENTS for e in ("b.c\fnew", "a\f", "z.y\fx")], _YAML
    ),
    "merge": _target(
        documents.three_way,
        [
            "a: 1\nb: 2 # two\n\f# mine\na: 3\nb: 2 # two\n\fa: 1\nb: |\n  x\nc: [4]\n",
            "variables:\n  a: {min: 1}\n\fvariables:\n  a:\n    min: 2\nuses: [g]\n\f"
            "variables:\n  a: {min: 1, max: 3}\nrules:\n- check: a\n",
        ],
        _YAML + " variables: rules: uses: check: message:",
    ),
    "workspace": _target(
        workspaces.workspace,
        [*_WORKSPACES],
        " ".join(
            [_YAML, *ITEM_TYPES, *(f"{key}:" for key in (*OPTIONS, *value_kinds())), "true false [Dev] job. run.job"]
        ),
    ),
    "rollouts": _target(
        rollouts.rollouts,
        [
            "set: {g.a: 3}\nstages: [{from: 2027-01-09T02:00Z, customers: [c]}, {from: 2027-01-10T02:00Z}]\n"
            "\fjob: j\nset: {b: {expr: a + 1}}\nstages:\n- from: 2027-01-09 03:00+01:00\nuntil: 2027-02-01T00:00Z\n"
        ],
        _YAML + " job: instance: customer: jobs: customers: after_successes: until: [j] [c] g.b 9 0001 9999 +23:59",
    ),
    "plan": _target(
        workspaces.plan,
        [plan for seed in _WORKSPACES for plan in workspaces.plans_as_json(seed.encode())[2:3]],
        'null true [] {} "" -1 1.5 {"decimal":"NaN"} ["name","g.a"] "format": "problem"',
    ),
    "loaded": _target(
        files.loaded,
        ["a=1\r\nb = hunter2Zq\n", 'sep=;\nname;value\na;"hunter2Zq"\n', '{"a": "hunter2Zq"}', "export a='x\\\ny' # c"],
        _ODD + r" hunter2Zq \u00 \ud800 sep= ${a} => key,value",
    ),
    "written": _target(files.written, ["a\tx y\fb_c\t#\\\"'=;"], _ODD + r" ${a} \u0041 %%a%% => sep="),
    "results": _target(
        files.results,
        ["a=C:\\new\nb = hunter2Zq \n", "#Fri Jan 02 03:04:05 UTC 2026\na=C\\:\\\\x\\u00e9\n"],
        _ODD + r""" hunter2Zq \u00 \ud800 \: \= \\ " ' [""",
    ),
    "class": _target(files.class_file, [files.job_class()], "makeConcatWithConstants BootstrapMethods"),
}
