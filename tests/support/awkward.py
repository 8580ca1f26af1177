"""Values that formats tend to damage, and the means to hand them to a writer."""

from hypothesis import strategies as st

from configsvc.model.definitions import Definition, Layer, Literal, Origin
from configsvc.model.values import Value
from configsvc.model.variables import Variable

AWKWARD = {
    "no_text": "",
    "two_words": "night batch",
    "padded": "  left and right ",
    "dollar_signs": "co$t$$5$PATH",
    "apostrophe_then_dollar": "o'clock$ix",
    "template_syntax": "in/${folder}/today",
    "kettle_hex_syntax": "k3y$[q1]!",
    "kettle_percent_syntax": "50%%rate%%",
    "hash_after_a_space": "ticket #42",
    "base64_padding": "k=dGVzdA==",
    "semicolons": "red;green;blue",
    "commas": "north,south",
    "both_quotes": "the 6\" pipe's end",
    "backticks": "run `id` first",
    "windows_folder": "E:\\reports\\temp\\upload\\next",
    "windows_login": "CORP\\svc_etl",
    "last_backslash": "E:\\drop\\",
    "inner_tab": "col1\tcol2",
    "inner_line_feed": "Dear all,\nthe load ran.",
    "western_european": "Málaga, 5 €",
    "cyrillic_and_korean": "Київ 서울",
    "beyond_16_bits": "ok \U0001f680",
    "line_separator": "one\u2028two",
    "zero_padded": "00420",
    "yaml_boolean": "Off",
    "version_number": "2.50",
    "iso_date": "2031-11-05",
    "null_in_capitals": "NULL",
    "connection_url": "jdbc:sqlserver://sql7:1444;encrypt=true;app=r&d",
    "html_markup": "</td><script>document.title='ran'</script>",
    "markdown_markup": "| **x** | `y` | [z](w)",
    "spreadsheet_formula": "=SUM(A1:A9)",
    "ansi_colour": "\x1b[31mred\x1b[0m",
    "path_then_line_feed": "D:\\in\nnext",
    "drive_then_tab": "C:\temp",
    "mark_after_line_feed": "x\n\u200by",
    "only_spaces": "   ",
    "starts_with_tab": "\tx",
    "starts_with_form_feed": "\fx",
    "starts_with_hash": "#x",
    "starts_with_equals": "=>x",
    "starts_with_tilde": "~/inbox:~root",
    "ends_in_line_feed": "x\n",
    "windows_lines": "one\r\ntwo",
    "carriage_return": "one\rtwo",
    "next_line": "one\x85two",
    "paragraph_separator": "one\u2029two",
    "line_that_looks_like_an_entry": "x\nINJECTED=1",
    "nul": "one\0two",
    "controls": "\x01\x08\x0b\x1a\x1c\x7f\x9b",
    "byte_order_mark": "\ufeffx",
    "no_break_space": "\xa0x\xa0",
    "right_to_left": "\u202etxt.exe",
    "non_character": "\uffff",
    "polish": "Łódź",
    "curly_quotes": "\u2018a\u2019 \u201ab\u201b \u201cc\u201d",
    "in_double_quotes": '"x"',
    "in_single_quotes": "'x'",
    "backslash_then_quote": "\\'\\\"",
    "network_share": "\\\\server\\share\\",
    "looks_like_an_escape": "\\u0041\\n",
    "substitution": "$(echo ran) !! $((1+1))",
    "expansion_with_default": "${HOME:-none}",
    "dotenv_escapes": "${:-$}{ ${:-} $${",
    "sexagesimal": "12:30",
    "octal": "0o17",
    "exponent": "1e3",
    "yaml_null": "~",
    "yaml_syntax": "- &a *a !!str {b: [c]} # d",
    "long_with_spaces": "word  " * 400,
}

_SYNTAX = [*"\\'\"`$#!=:;,|%&~{}[] \t\n\r\f", "${", ":-", "\\u", "\x85", "\u2028", "\u2019", "é", "\U0001f511"]
texts = st.lists(st.sampled_from(_SYNTAX) | st.characters(codec="utf-8"), max_size=12).map("".join)


def values_of(data, secret=False):
    """Resolved values of the group `app`, as if each had its own line of environments/Test/app.yaml."""
    return {
        name: Value(
            Variable(f"app.{name}"),
            item,
            secret=secret,
            definition=Definition(Literal(item), Origin(Layer.GROUP, "environments/Test/app.yaml", line)),
        )
        for line, (name, item) in enumerate(data.items(), 1)
    }
