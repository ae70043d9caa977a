import pytest

from simulator import limits
from simulator.errors import InputError
from simulator.keys import read_keys

KEYS = [key.encode() for key in ("a-1", "注文 2", "a-1", "Ünï")]
FILES = {
    "lines": ({}, "a-1\n注文 2\na-1\nÜnï\n"),
    "csv": ({"column": "key"}, 'note,key\n"x, y",a-1\nz,注文 2\n,a-1\nz,"Ünï"\n'),
    "one column": ({"column": "key"}, "key\na-1\n注文 2\na-1\nÜnï\n"),
    "json": (
        {"field": "o.key"},
        '{"o": {"key": "a-1"}}\n{"o": {"key": "注文 2"}}\n'
        '{"o.key": "a-1"}\n{"o": {"key": "\\u00dcnï"}}\n',
    ),
}
ODDITIES = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": str.rstrip,
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n\t\n"),
    "indented": lambda text: "    " + text.replace("\n", "  \n    "),
    "tab-indented": lambda text: "\t" + text.replace("\n", "\n\t"),
    "prompt": lambda text: "$ cat keys\n" + text,
    "long prompt": lambda text: "(env) ops@kafka-1:~/logs$ cat keys\n" + text,
    "bracketed prompt": lambda text: "[root@kafka-1 ~]# cat keys\n" + text,
    "powershell prompt": lambda text: "PS C:\\Users\\ops> type keys\n" + text,
    "comment": lambda text: "# exported on Monday\n" + text,
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="keys", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_keys(tmp_path / name, **options))

    return write_and_read


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("kind", FILES)
def test_a_file_as_people_save_it_reads_as_a_clean_one(read, kind, oddity):
    options, text = FILES[kind]
    assert read(ODDITIES[oddity](text), **options) == KEYS


@pytest.mark.parametrize("kind", ["csv", "one column", "json"])
def test_a_title_is_skipped(read, kind):
    options, text = FILES[kind]
    assert read("Orders by key, March\n\n" + text, **options) == KEYS


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_spreadsheet_exports(read, delimiter):
    text = (
        'sep=#\nOrders##\nNote# KEY #\n"two\nlines"#"a,b"#\n##\nNote#KEY#\nx##\ny#"say ""hi"""#\n'
    )
    assert read(text.replace("#", delimiter), column="key") == [b"a,b", None, b'say "hi"']


def test_exact_letter_case_chooses_between_columns(read):
    assert read("Key,key\na,b\n", column="key") == [b"b"]


def test_a_large_cell_beside_the_key(read):
    assert read(f"key,payload\na,{'x' * 200_000}\n", column="key") == [b"a"]


def test_json_keys_are_exact_and_may_be_absent(read):
    text = '{"k": " a "}\n{"k": 42}\n{"k": ""}\n{"k": null}\n{}\n'
    assert read(text, field="k") == [b" a ", b"42", b"", None, None]


def test_skipped_lines_are_noted_without_repeating_them(read):
    notes = []
    text = "$ tool --password hunter2\na\n$ b\nProcessed a total of 2 messages\n"
    assert read(text, note=notes.append) == [b"a", b"$ b"]
    assert [note.rsplit("/")[-1] for note in notes] == [
        "keys:1: skipped a shell prompt or comment",
        "keys:4: skipped a remark by the console consumer",
    ]


@pytest.mark.parametrize("key", ["#1", "$42", "a@b.org", "50% off", "C# developer", "a > b", "{}"])
def test_a_first_key_is_not_mistaken_for_a_prompt(read, key):
    assert read(key) == [key.encode()]


@pytest.mark.parametrize(
    ("text", "options"),
    [("7", {}), ("id,name\n7,a", {"column": "id"}), ('{"id": 7}', {"field": "id"})],
)
def test_a_code_fence_is_no_key(read, text, options):
    assert read(f"```text\n{text}\n```\n", **options) == [b"7"]


@pytest.mark.parametrize(
    ("key", "noted"),
    [
        *((key, 1) for key in ("7.0", "1.2E+15", "1,234,567", "25.000", "1\xa0001", "1'001")),
        *((key, 0) for key in ("7", "7.5", "1,23", "192.168.100.200")),
    ],
)
def test_ids_that_a_spreadsheet_reformatted_are_pointed_out(read, key, noted):
    notes = []
    keys = read(f"id;name\n;a\n5;a\n{key};b\n{key};c", column="id", note=notes.append)
    assert (keys, len(notes)) == ([None, b"5", key.encode(), key.encode()], noted)


def test_progress_adds_up_to_nearly_the_whole_file(read):
    steps = []
    read("123456789\n" * 100_000, advance=steps.append)
    assert len(steps) > 1
    assert 700_000 < sum(steps) <= 1_000_000


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a\n".encode("utf-16"), {}, "keys:1: this is not UTF-8"),
        (b"abc\n" * 5000 + b"caf\xe9\n", {}, "keys:5001: this is not UTF-8"),
        ("id,key\n", {"name": "k.CSV"}, "--column NAME"),
        ("{}", {"name": "k.jsonl"}, "--field NAME"),
        ("", {"column": "a", "field": "a"}, "not both"),
        ("Title\nid;customer\n1;a\n", {"column": "custmer"}, "did you mean 'customer'"),
        ("key,key\n", {"column": "key"}, "keys:1: more than one column"),
        (
            "name,key\nDoe, J,a\n",
            {"column": "key"},
            "keys:2: the header has 2 cells and this row 3",
        ),
        (
            "name,key\nx,a\nDoe\n",
            {"column": "key"},
            "keys:3: the header has 2 cells and this row 1",
        ),
        ('key\n"a\nb\n', {"column": "key"}, "unclosed quote"),
        ('{"k": 1}\n{"k": \n', {"field": "k"}, "keys:2: not one whole JSON object"),
        ('{"k": 1}\noops\n', {"field": "k"}, "keys:2: expected a JSON object"),
        ("a\nb\n", {"field": "k"}, "expected a JSON object"),
        ('[\n{"k": 1}\n]', {"field": "k"}, "keys:1: this is a JSON array"),
        ('{"k": 1.5}', {"field": "k"}, "keys:1: field 'k' holds 1.5"),
        ('{"k": true}', {"field": "k"}, "holds True"),
        ('{"k":' * 100_000, {"field": "k"}, "keys:1: not one whole JSON object"),
        ('{"K": 1}', {"field": "k"}, r"missing or null in every record; the first has \['K'\]"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str | bytes) else "",
)
def test_what_is_broken_or_ambiguous_is_named(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_an_endless_line_is_refused(read):
    with pytest.raises(InputError, match=r"keys:2: over the limit of .* on one line"):
        read("a\n" + "x" * (limits.KEY_LINE.most + 1))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="gone: cannot be read"):
        list(read_keys(tmp_path / "gone"))


@pytest.mark.parametrize(
    "table",
    [
        " id | name\n----+-----\n  7 | a\n  8 | b\n(2 rows)\n\nTime: 0.3 ms\n",
        " id\n----\n  7\n  8\n(2 rows)\n",
        "|id|name|\n|---|:-:|\n|7|a|\n|8|b|\n",
        "+----+\n| id |\n+----+\n|  7 |\n|  8 |\n+----+\n2 rows in set (0.00 sec)\n",
    ],
    ids=["psql", "psql, one column", "markdown", "mysql"],
)
def test_a_tables_rules_and_footer_are_not_keys(read, table):
    assert read(table, column="id") == [b"7", b"8"]
    with pytest.raises(InputError, match="--column"):
        read(table)


def test_a_key_beside_its_value_is_refused(read):
    with pytest.raises(InputError, match=r"keys:1: .*print\.value=false"):
        read('a\t{"id": 1}\na\t{"id": 2}\n')


def test_a_tombstone_is_a_record_without_a_key(read):
    assert read('null\n{"id": 7}\nnull\n', field="id") == [None, b"7", None]
