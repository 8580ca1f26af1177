"""Generate inputs of any size: at each documented limit, and in each shape that could take quadratic time."""

import io
import zipfile
from collections.abc import Callable, Mapping
from typing import NamedTuple

KIB, MIB = 1024, 1024 * 1024
Files = Mapping[str, str | bytes]

EXPORT = "export --env Dev --format json"
JOB = f"{EXPORT} --job j"
VALUES = "environments/Dev/g.yaml"


class Case(NamedTuple):
    name: str
    size: int
    files: Callable[[int], Files]
    """Returns the files for a size. They are added to a workspace that has the variable g.a."""
    command: str = EXPORT
    limit: str | None = None
    """If `size` is a limit, text that the error must contain when the input is one `step` larger."""
    step: int = 1
    refusal: str | None = None
    """For invalid input, text that the error must contain at any size up to `size`."""


def each(pattern: str, count: int, separator: str = "\n") -> str:
    """Repeat the pattern, replacing `@` with each number and `^` with the next one."""
    return separator.join(pattern.replace("@", str(n)).replace("^", str(n + 1)) for n in range(count))


def many(path: str, content: str, count: int) -> dict[str, str]:
    return {path.replace("@", str(n)): content.replace("@", str(n)).replace("^", str(n + 1)) for n in range(count)}


def group(variables: str, values: str = "", rest: str = "") -> dict[str, str]:
    return {"schemas/g.yaml": "variables:\n " + variables.replace("\n", "\n ") + f"\n{rest}", VALUES: values}


def typed(options: str, value: str) -> Files:
    return group(f"a: {{{options}}}", f"a: {value}")


def job(count: int, uses: str = "g", overrides: str = "") -> dict[str, str]:
    files = {"schemas/jobs/j.yaml": f"uses: [{uses}]", "environments/Dev/jobs/j.yaml": overrides}
    return group(each("v@: {default: 1}", count)) | files


def chain(count: int, value: str, options: str = "") -> Files:
    return group(each(f"v@: {{{options}}}", count) + f"\nv{count}: {{default: x}}", each(f"v@: {value}", count))


def zipped(files: Files) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def workbook(cells: dict[tuple[int, int], str], padding: int = 0) -> Files:
    from openpyxl import Workbook

    book = Workbook()
    for (row, column), text in ({(1, 1): "name", (1, 2): "Dev", (2, 1): "b", (2, 2): "1"} | cells).items():
        book.active.cell(row, column, text)
    book.save(content := io.BytesIO())
    with zipfile.ZipFile(content) as archive:
        return {"w.xlsx": zipped({name: archive.read(name) for name in archive.namelist()} | {"pad": bytes(padding)})}


def flow(elements: str) -> Files:
    parameter = "<parameter><name>b</name><default_value>1</default_value></parameter>"
    return {"k/j.kjb": f"<job><name>j</name><parameters>{parameter}</parameters>{elements}</job>"}


def loaded(name: str, content: Callable[[int], str]) -> Case:
    return Case(f"loaded {name}, bytes", MIB, lambda n: {name: content(n)}, f"{EXPORT} --load {name}", "1 MiB")


def lines(pattern: str) -> Callable[[int], str]:
    return lambda n: each(pattern, n // (len(pattern) + 6)).ljust(n, "\n")


XLSX, KETTLE = "import xlsx w.xlsx --dry-run", "import kettle k --env Dev --dry-run"
ZIP = "import kettle k.zip --env Dev --dry-run"
LIMITS = [
    Case("document, bytes", MIB, lambda n: {VALUES: "#" * n}, limit="1 MiB"),
    Case(
        "document, KiB with aliases",
        1023,
        lambda n: group(f"a: {{default: &x {'x' * 1000}}}\n" + each("v@: {default: *x}", n)),
        limit="1 MiB",
        step=20,
    ),
    Case(
        "document, nodes",
        100_000,
        lambda n: group(
            "a: {type: json}\nb: {type: json}",
            "\n".join(f"{k}: [{'1,' * m}]" for k, m in (("a", n // 2), ("b", n - n // 2 - 5))),
        ),
        limit="100,000 nodes",
    ),
    Case("value, bytes", 256 * KIB, lambda n: typed("", "x" * n), limit="256 KiB"),
    Case(
        "value once resolved, KiB",
        256,
        lambda n: group(f"a: {{default: {'x' * KIB}}}\nb: {{}}", f"b: {{template: '{'${a}' * n}'}}"),
        limit="256 KiB",
    ),
    Case(
        "computed, values of 256 KiB",
        128,
        lambda n: group(f"a: {{default: {'x' * 256 * KIB}}}\n" + each("v@: {default: {template: '${a}'}}", n)),
        limit="32 MiB",
    ),
    Case("number, digits", 1000, lambda n: typed("type: int", "9" * n), limit="1,000 digits"),
    Case("expression, bytes", 4 * KIB, lambda n: typed("", f"{{expr: \"'{'x' * (n - 2)}'\"}}"), limit="4 KiB"),
    Case(
        "expression, operands of 255 KiB",
        16,
        lambda n: group(f"a: {{default: {'x' * 255 * KIB}}}\nb: {{}}", f"b: {{expr: 'size([{'a,' * n}])'}}"),
        limit="4 MiB",
    ),
    Case(
        "expression, loops",
        9999,
        lambda n: group("a: {type: list}\nb: {}", f"a: [{'x,' * n}]\nb: {{expr: 'a.all(x, true)'}}"),
        limit="10,000",
        step=2,
    ),
    Case("nesting of YAML", 32, lambda n: typed("type: json", "[" * (n - 1) + "]" * (n - 1)), limit="32 levels"),
    Case("nesting of JSON", 32, lambda n: typed("type: json", f"'{'[' * n}{']' * n}'"), limit="32 levels"),
    Case(
        "nesting of an expression",
        32,
        lambda n: typed("", f"{{expr: '{'[' * (n - 1)}1{']' * (n - 1)}'}}"),
        limit="32 levels",
    ),
    Case(
        "chain of extends",
        32,
        lambda n: many("environments/E@.yaml", "extends: E^", n) | {f"environments/E{n}.yaml": ""},
        "validate",
        "32 levels",
    ),
    Case(
        "workspace, documents",
        50_000,
        lambda n: many("environments/Dev/customers/c@.yaml", "g.a: @", n - 2),
        "validate",
        "50,000 documents",
    ),
    Case(
        "workspace, MiB",
        64,
        lambda n: many("environments/Dev/customers/c@.yaml", "#" * (MIB - 1), n),
        "validate",
        "64 MiB",
    ),
    loaded("f.txt", lines("k@=1")),
    loaded("f.properties", lines("k@=1")),
    loaded("f.env", lines("k@=1")),
    loaded("f.csv", lines("k@,1")),
    loaded("f.json", lambda n: f"{{{each('Qk@Q:1', n // 12, ',')}}}".replace("Q", '"').ljust(n)),
    Case(
        "rows of --each, bytes",
        MIB,
        lambda n: {"r.csv": "a\n1".ljust(n, "\n")},
        "run --env Dev --each r.csv -- true",
        "1 MiB",
    ),
    Case(
        "imported CSV, bytes",
        MIB,
        lambda n: {"s.csv": "name,Dev\n" + each(f"v@,{'x' * 90}", n // 100).ljust(n - 9, "\n")},
        "import csv s.csv --group h --dry-run",
        "1 MiB",
    ),
    Case("workbook, rows", 100_000, lambda n: workbook({(n, 1): "c", (n, 2): "1"}), XLSX, "100,000 rows"),
    Case("workbook, columns", 256, lambda n: workbook({(1, n): "Test", (2, n): "1"}), XLSX, "256 columns"),
    Case("workbook, MiB unpacked", 63, lambda n: workbook({}, n * MIB), XLSX, "64 MiB"),
    Case(
        "workbook, MiB",
        16,
        lambda n: {"w.xlsx": bytes(n * MIB - 8 * KIB) + workbook({})["w.xlsx"]},
        XLSX,
        "16 MiB",
    ),
    Case("imported file, MiB", 128, lambda n: flow(" " * (n * MIB - KIB)), KETTLE, "128 MiB"),
    Case("imported XML, levels", 200, lambda n: flow("<a>" * (n - 1) + "</a>" * (n - 1)), KETTLE, "200 levels"),
    Case(
        "secret cells of --each",
        1000,
        lambda n: group("a: {secret: true, parameter: true}") | {"r.csv": "a\n" + each("secret-@", n)},
        "run --env Dev --each r.csv -- false",
        "1,000",
        refusal="failed",
    ),
]
SHAPES = [
    Case("variables in a group", 20_000, job),
    Case("variables, set in a file", 20_000, lambda n: group(each("v@: {}", n), each("v@: 1", n)), "validate"),
    Case("variables, used one by one", 10_000, lambda n: job(n, each("g.v@", n, ","), each("v@: 2", n)), JOB),
    Case(
        "variables, listed in a use",
        20_000,
        lambda n: job(n, f"{{group: g, variables: [{each('v@', n, ',')}]}}", each("v@: 2", n)),
        JOB,
    ),
    Case(
        "variables, distinct",
        8000,
        lambda n: group(each("v@: {default: 1, distinct: true}", n)) | {"environments/Test.yaml": ""},
        refusal="distinct",
    ),
    Case(
        "variables, clashing",
        8000,
        lambda n: job(n, each("g.v@, h.v@", n, ",")) | {"schemas/h.yaml": job(n)["schemas/g.yaml"]},
        JOB,
        refusal="both",
    ),
    Case(
        "variables, of an unreadable file",
        8000,
        lambda n: group(each("v@: {}", n), "a: 1\n" * n + "["),
        refusal="twice",
    ),
    Case(
        "groups of a job",
        4000,
        lambda n: (
            many("schemas/g@.yaml", "variables: {v@: {default: 1}}", n) | job(1, each("g@", n, ","), each("v@: 2", n))
        ),
        "validate",
    ),
    Case("chain of templates", 16_000, lambda n: chain(n, "{template: '${v^}'}")),
    Case("chain of expressions", 8000, lambda n: chain(n, "{expr: v^}")),
    Case("cycles", 16_000, lambda n: chain(n, "{template: '${v^}${v0}'}"), refusal="each other"),
    Case(
        "rules",
        8000,
        lambda n: group(each("v@: {default: 1}", n), rest="rules:\n" + each("- check: v@ != ''", n)),
        "validate",
    ),
    Case(
        "rules over another group",
        4000,
        lambda n: (
            job(n)
            | {
                "schemas/h.yaml": "variables:\n"
                + each(" w@: {default: 1}", n)
                + "\nrules:\n"
                + each("- check: g.v@ != ''", n)
            }
        ),
        "validate",
    ),
    Case(
        "rules and customers",
        2000,
        lambda n: (
            group(each("v@: {default: 1}", n), rest="rules:\n" + each("- check: v@ != ''", n))
            | many("environments/Dev/customers/c@.yaml", "g.v@: 2", n)
        ),
        "validate",
    ),
    Case(
        "rows of --each",
        8000,
        lambda n: {"r.csv": "a\n" + each("@", n)},
        "run --env Dev --each r.csv -- false",
        refusal="failed",
    ),
    Case("merges of one anchor", 12_000, lambda n: group("a: &x {default: 1}\n" + each("v@: {<<: *x}", n))),
    Case("choices", 24_000, lambda n: typed(f"type: list, choices: [{each('c@', n, ',')}]", f"[{each('c@', n, ',')}]")),
    Case(
        "choices, missed",
        4000,
        lambda n: (
            group(f"a: {{choices: [{each('c@', n, ',')}]}}", "a: c0")
            | many("environments/Dev/customers/c@.yaml", "g.a: x", n)
        ),
        "validate",
        refusal="choices",
    ),
    Case("environments", 4000, lambda n: many("environments/E@.yaml", "", n), "validate"),
    Case(
        "jobs",
        4000,
        lambda n: many("schemas/jobs/j@.yaml", "uses: [g]", n) | many("environments/Dev/jobs/j@.yaml", "a: @", n),
        "validate",
    ),
    Case(
        "customers, distinct",
        4000,
        lambda n: (
            group("a: {per_customer: true, distinct: true}") | many("environments/Dev/customers/c@.yaml", "g.a: @", n)
        ),
        f"{EXPORT} --customer c0",
    ),
    Case(
        "unknown variables",
        16_000,
        lambda n: group(each("variable_@: {default: 1}", n), each("varaible_@: 1", n)),
        refusal="no variable",
    ),
    Case("unknown names in templates", 16_000, lambda n: chain(n, "{template: '${g.w@}'}"), refusal="no variable"),
    Case(
        "unknown long names",
        2000,
        lambda n: group(each(f"{'abcdefghij' * 19}@: {{default: 1}}", n), each(f"{'badcfehgji' * 19}@: 1", n)),
        refusal="no variable",
    ),
    Case("unknown keys", 40_000, lambda n: {"schemas/g.yaml": each("key@: 1", n)}, refusal="no key"),
    Case(
        "unknown environments",
        2000,
        lambda n: many("environments/E@.yaml", "extends: F@", n),
        "validate",
        refusal="no environment",
    ),
    Case("long template", 200_000, lambda n: typed("", f"{{template: '{'$a' * (n // 2)}'}}")),
    Case("long unclosed names", 200_000, lambda n: typed("", "x" + "${a" * (n // 3))),
    Case("long text like a reference", 200_000, lambda n: typed("", f"vault:{'/' * n}")),
    Case("long URL", 200_000, lambda n: typed("type: url", f"'xx:{'/' * (n // 2)}{'a' * (n // 2)} '"), refusal="URL"),
    Case(
        "long connection",
        200_000,
        lambda n: group("a: {default: 1}", rest=f"connection: {{url: 'x://{'a:' * (n // 4)}pwd{' ' * (n // 2)}'}}"),
    ),
    Case("long list as text", 200_000, lambda n: typed("type: list", f"'a,{' ' * n}b'")),
    Case("long list of dates", 16_000, lambda n: typed("type: list, items: date", f"[{'1 Dec 2026,' * n}]")),
    Case("long broken document", 800_000, lambda n: {VALUES: " " * n + "["}, refusal="YAML"),
    Case("long date format", 200_000, lambda n: typed(f"type: date, format: '%Y{'-' * n}'", "2026-01-01"), "validate"),
    Case("long number in JSON", 200_000, lambda n: typed("type: json", f"[{'1e999,' * (n // 6)}]"), refusal="256 KiB"),
    Case(
        "edit of a long line",
        16_000,
        lambda n: group(each("v@: {}", n), f"{{{each('v@: 1', n, ', ')}}}"),
        "set --env Dev g.v0=2",
    ),
]
SLOW = [
    Case("largest XML, elements", 2_000_000, lambda n: flow("<a/>" * (n - 6)), KETTLE, "2,000,000 elements"),
    Case(
        "largest source, files",
        500_000,
        lambda n: {"k.zip": zipped(flow("") | many("@", "", n - 1))},
        ZIP,
        "500,000 files",
    ),
    Case(
        "largest zip, MiB from a small one",
        127,
        lambda n: {"k.zip": zipped({f"{at}.kjb": flow(" " * MIB)["k/j.kjb"] for at in range(n)})},
        ZIP,
        "200 times",
    ),
    Case(
        "largest workbook, rows",
        100_000,
        lambda n: workbook(
            {(1, 3): "group"}
            | {
                (row, at + 1): text
                for row in range(2, n + 1)
                for at, text in enumerate((f"v{row}", "1", f"g{row // 100}"))
            }
        ),
        XLSX,
        "100,000 rows",
    ),
]
"""These cases run only when they are named."""
