"""Tables as files: formats, spellings, broken lines and keys."""

import gzip
import json

import polars as pl
import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.tabular import csv_rows, json_rows
from substrate_pipeline.tabular.comparison import compare_tables
from tests.tabular.runs import ROW, compared, found, healthy, put, read

_, OLD, _, NEW = healthy(60)
CSV = 'id,note,total\na,"x, y",1234.5\nb,"two\nlines",5\nc,,0.25\n'


def cells(table):
    columns = {name: it.values.cast(pl.String).fill_null("") for name, it in table.columns.items()}
    return pl.DataFrame(columns).rows(named=True), table.lines.to_list(), table.rejects


def changed(old, new):
    result = compare_tables(old, new)
    return found(result), {name for name, it in result.table.fields.items() if it.changed}


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
def test_one_table_is_equal_in_every_format(tmp_path, ending):
    typed = OLD.with_columns(pl.col("date").str.to_datetime(), pl.col("items").cast(float))
    other = read(tmp_path / f"b.{ending}", typed.reverse())
    assert changed(read(tmp_path / "a.jsonl", OLD), other) == (set(), set())


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "Export of 5 March\n\n" + CSV + ",,\n\n",
        'id;note;total\na;x, y;1.234,5\nb;"two\nlines";5,00\nc;N/A;0,25\n',
        'id\tnote\ttotal\na\tx, y\t1,234.50\nb\t"two\nlines"\t5\nc\t\t.25\n',
        ',id,note,total\n0,a,"x, y",1234.5\n1,b,"two\nlines",5.0\n2,c,,0.25\n',
        'id, note, total,\na, "x, y", 1234.5,\nid,note,total,\nb, "two\nlines", 5\nc, , 0.25,',
        gzip.compress(CSV.encode(), mtime=0),
    ],
)
def test_a_csv_as_it_is_really_saved(tmp_path, content):
    assert changed(read(tmp_path / "a.csv", CSV), read(tmp_path / "b.csv", content)) == (
        set(),
        set(),
    )


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        (5, "5.00", True),
        (None, "", True),
        (True, "TRUE", True),
        ("2024-03-05", "5.3.2024", True),
        ("2024-03-25", "03/25/2024", True),
        (["b", "a"], "\"['a', 'b']\"", True),
        ("2024-03-05", "3.5.2024", False),
        ("007", "7", False),
        (12345678901234567891, "12345678901234567892", False),
        ("none", "", False),
        ([1, 2], '"[2, 1]"', False),
    ],
)
def test_which_spellings_are_one_value(tmp_path, before, after, is_same):
    old = read(tmp_path / "a.jsonl", [{"id": 1, "x": before}])
    assert changed(old, read(tmp_path / "b.csv", f"id,x\n1.0,{after}\n"))[1] == (
        set() if is_same else {"x"}
    )


@pytest.mark.parametrize(
    "last",
    [
        '{"id": 1.5}',
        '{"id": true}',
        '{"x": 5}',
        '{"new": 1}',
        f'{{"id": {10**25}}}',
        "",
        "[1]",
        "{",
        '{"x": "\\ud83d"}',
        '{"id": 1} {"id": 2}',
    ],
)
def test_polars_reads_json_lines_as_python_does(tmp_path, monkeypatch, last):
    text = '{"id": 1, "x": "a"}\n' * 1000 + last + '\n{"id": 2}\n'
    quick = cells(read(tmp_path / "a.jsonl", text))
    monkeypatch.setattr(json_rows, "_flat_lines", lambda *_: None)
    assert quick == cells(read(tmp_path / "a.jsonl", text))


@pytest.mark.parametrize(
    "more",
    [
        "",
        "d,e\n",
        "d,e,1,2\n",
        'd,5" nail,1\ne,3" nail,2\n',
        'd,"e,1\nf,g,2\n',
        "\n",
        'd,"e"f,1\n',
        "d,e\nf,g,1,2\n",
    ],
)
def test_polars_reads_a_csv_as_python_does(tmp_path, monkeypatch, more):
    quick = cells(read(tmp_path / "a.csv", CSV + more))
    monkeypatch.setattr(csv_rows, "_regular_rows", lambda *_: None)
    assert quick == cells(read(tmp_path / "a.csv", CSV + more))
    assert quick[1][:3] == [2, 3, 5]


def test_a_ragged_row_a_repeated_key_and_a_mixed_type_are_named_with_their_lines(tmp_path):
    lines = put(OLD, "total", pl.lit("viel"), ROW == 9).write_csv().splitlines()
    lines[3] += ",one,more"
    old = read(tmp_path / "a.csv", OLD)
    result = compare_tables(old, read(tmp_path / "b.csv", "\n".join([*lines, lines[1]])), [old])
    assert {it.rule: it.line for it in result.findings} == {
        "rows_unreadable": 4,
        "rows_missing": 4,
        "rows_repeated": 62,
        "mixed_type": 11,
    }
    assert result.table.rows.paired == 59


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", "", "a.csv: the file is empty"),
        ("a.csv", "id,x,x\n1,2,3\n", "a.csv:1: two columns have the same heading"),
        ("a.csv", "id,x\n1,a\n2,é\n".encode("latin-1"), "a.csv:3: not UTF-8"),
        ("a.jsonl", "hello\n", "a.jsonl:1: holds no row"),
        ("a.parquet", b"PAR1 and no more", "not readable as Parquet"),
        ("a.jsonl", [{str(n): n for n in range(1001)}], "limit of 1,000 fields"),
    ],
)
def test_what_is_no_table_is_refused(tmp_path, name, content, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path / name, content)


def openai(key, text):
    body = {"id": "x", "choices": [{"message": {"content": text}}]}
    return {"id": f"{key}{len(text)}", "custom_id": key, "response": {"body": body}}


def anthropic(key, text):
    message = {"content": [{"type": "text", "text": f"```json\n{text}\n```"}], "usage": {}}
    return {"custom_id": key, "result": {"message": message}}


@pytest.mark.parametrize("wrap", [openai, anthropic, lambda key, it: {"custom_id": key, "out": it}])
def test_an_answer_in_json_is_compared_by_its_fields(tmp_path, wrap):
    texts = {
        row.pop("id"): json.dumps(row) for row in OLD.select("id", "label", "total").to_dicts()
    }
    old = read(tmp_path / "a.jsonl", [wrap(*it) for it in texts.items()])
    cut = [wrap(key, text[:9] if key < "inv-3" else text) for key, text in texts.items()]
    result = compare_tables(old, read(tmp_path / "b.jsonl", cut), [old])
    assert result.table.key == ["custom_id"]
    emptied = [it for it in result.findings if it.rule == "field_lost"]
    assert [it.subject.removeprefix("out.") for it in emptied] == ["label", "total"]
    assert len({it.cause for it in result.findings}) == 1


@pytest.mark.parametrize(
    ("prepare", "key"),
    [
        (lambda it: it.rename({"id": "番号"}).select("total", "番号", "label"), ["番号"]),
        (lambda it: it.select(pl.col("id").alias("url"), "label", id=ROW), ["url"]),
        (
            lambda it: it.select("label", doc=pl.col("n") // 6, page=pl.col("n") % 6),
            ["doc", "page"],
        ),
    ],
)
def test_the_key_is_inferred_from_the_values(prepare, key):
    old = OLD.with_row_index("n")
    assert (
        compared(prepare(old), prepare(old.sample(fraction=1, shuffle=True, seed=1))).table.key
        == key
    )


def test_a_run_that_was_appended_twice_is_still_paired_by_its_id():
    assert found(compared(OLD, pl.concat([OLD] * 3))) == {("id", "rows_repeated")}


def test_answers_that_never_came_are_not_lost_again(tmp_path):
    rows = [{"id": n, "out": '{"a": 1}' if n % 2 else None} for n in range(60)]
    old = read(tmp_path / "a.jsonl", rows)
    new = read(tmp_path / "b.jsonl", [*rows[:-1], {"id": 59, "out": "Nein"}])
    assert found(compare_tables(old, new, [old])) == {("out", "mixed_type")}


def test_rows_without_a_key_pair_by_position_or_not_at_all():
    result = compared(OLD.select("label"), NEW.select("label"))
    assert (result.table.key, "position" in result.not_checked[0]) == ([], True)
    with pytest.raises(InputError, match="--key"):
        compared(OLD.select("label"), NEW.select("label").head(50))


def test_a_table_with_no_row_left_or_only_keys_does_not_pass(tmp_path):
    result = compare_tables(read(tmp_path / "a.jsonl", OLD), read(tmp_path / "b.jsonl", ""))
    assert {it.rule for it in result.findings} == {"rows_missing", "nothing_checked"}
    assert found(compared(OLD.select("id"), OLD.select("id"))) == {("$", "nothing_checked")}
