"""A table saved in any common way gives the clean file's result or a message, and never something else."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodsweep.errors import InputError
from oodsweep.generators.files import FeatureFile, read_features

CLEAN = "label,a,b\ncat,0.5,-1.25\nNA,1234.5,2\n007,1e-05,0.1\n"
ROWS = [[0.5, -1.25], [1234.5, 2], [1e-5, 0.1]]
BARE = "0.5,-1.25\n1234.5,2\n1e-05,0.1\n"
quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content, **keys):
        path = tmp_path_factory.mktemp("table") / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_features(FeatureFile(path, **keys))

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'label,a,b\ncat,"0,5","-1,25"\nNA,"1234,5",2\n007,1e-05,"0,1"\n',
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "spaces": CLEAN.replace(",", "  "),
    "comments": "# Made on Monday\n# " + CLEAN.replace(",", " "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "My features,,\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": CLEAN.replace("label,a,b", " Label , A,B "),
    "savetxt header": "# " + CLEAN,
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("b,", "b"),
    "leading separators": "".join(f",{line}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_clean_result(read, content):
    features = read(content)
    assert features.rows.tolist() == ROWS
    assert features.labels.tolist() == ["cat", "NA", "007"]
    assert features.columns == ("a", "b")


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (BARE, None),
        (BARE.replace(",", ";").replace(".", ","), None),
        (BARE.replace("\n", ",\n"), None),
        ("0,1\n" + BARE, ("0", "1")),
        ("Title\nx,y\n" + BARE, ("x", "y")),
        ("x,y,label\n" + BARE.replace("\n", ",\n"), ("x", "y")),
    ],
)
def test_without_labels_no_row_is_lost_or_gained(read, content, columns):
    features = read(content)
    assert (features.rows.tolist(), features.labels, features.columns) == (ROWS, None, columns)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no rows"),
        ("label,a\n", "has no rows"),
        ("label\ncat\n", "no feature columns"),
        (CLEAN.replace("cat", "caf\xe9").encode("cp1252"), "not UTF-8"),
        (CLEAN + "dog,1,2,3\n", "unequal length.*line 5"),
        (CLEAN + "\ndog,1\n", "line 6, column 'b' is empty"),
        (CLEAN + "dog,inf,1\n", "line 5, column 'a' is empty, NaN or infinite"),
        (CLEAN + "dog,NaN,1\n", "line 5, column 'a' .*NaN"),
        (CLEAN + ",1,2\n", "line 5 has no label"),
        (CLEAN + "Total,1235,0.85\n", "line 5 is a summary"),
        (CLEAN + '"dog,1,2\n', "stray quote"),
        (CLEAN.replace("label", "class"), "column 'class' holds 'cat'"),
        (CLEAN.replace("label,a,b\n", ""), "line 1, column 1 holds 'cat'.*header"),
        (CLEAN.replace("a,b", "a,a"), "more than one column named 'a'"),
        (CLEAN.replace("a,b", "a,LABEL"), "more than one column named 'label'"),
        (CLEAN.replace("a,b", "a"), "header has 2 names, but line 2 has 3 fields"),
        ("Exported,today\n" + CLEAN, "header has 2 names"),
        (",a\n7.5,0.5\n3.5,0.25\n", "is an index"),
        ("a,Sample_ID\n0.5,7\n0.25,3\n", "'Sample_ID' is an index"),
        ("".join(f"{i},0.5\n" for i in range(1, 9)), "column 1 is an index"),
        ("0,1\n5,3\n", "could be a header or a row"),
        ("#DIV/0!,0.5\n0.1,0.2\n0.3,0.4\n", "could be a header or a row"),
        ('a,b\n7.5,8\n"1,043.5",5\n', "line 3, column 'a' holds '1,043.5'"),
        ("a\n0,5\n2,25\n", "line 1 names one column"),
        ("a;b\n1,234;5\n7;8\n", "line 2, column 'a' holds '1,234'"),
        ("a;b\n1.639,65;5\n7,5;8\n", "no thousands separators"),
        ("a;b\n0,5;5\n1.234;8\n", "not a plain number"),
        ("a;b\n0,5;5\nn/a;8\n", "line 3, column 'a' holds 'n/a'"),
    ],
)
def test_names_the_file_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=rf"table\.csv: .*{cause}"):
        read(content)


def test_a_stray_quote_in_a_column_that_is_left_out_swallows_no_row(read):
    with pytest.raises(InputError, match="stray quote"):
        read('text\ta\n"hi\t0.5\nthe 5" one\t1.5\n', ignore="text")
    assert read('text\ta\n"hi\nthere"\t0.5\nyou\t1.5\n', ignore="text").rows.tolist() == [[0.5], [1.5]]


@pytest.mark.usefixtures("folder")
def test_a_table_that_pandas_reads_in_pieces(read):
    rows = np.random.default_rng(0).standard_normal((100, 30))
    lines = "".join(",".join(map(repr, row)) + ",007\r\n" for row in rows.tolist()) * 60
    header = "\ufeff" + "".join(f"f{at}," for at in range(30)) + "label\r\n"
    features = read(header + lines + "\r\n" + lines)
    np.testing.assert_array_equal(features.rows, np.tile(rows, (120, 1)))
    assert set(features.labels) == {"007"}
    with pytest.raises(InputError, match="line 6002, column 'f0' holds 'n/a'"):
        read(header + lines + "n/a," * 30 + "007\r\n" + lines)
    with pytest.raises(InputError, match=r"unequal length.*line 6002"):
        read(header + lines + "1," * 31 + "007\r\n" + lines)


def test_named_label_column(read):
    content = CLEAN.replace("label", "Species")
    assert read(content, labels="SPECIES").labels.tolist() == ["cat", "NA", "007"]
    with pytest.raises(InputError, match="did you mean 'species'"):
        read(content, labels="specie")


@quick
@given(
    rows=st.lists(st.lists(st.floats(-1e30, 1e30), min_size=3, max_size=3), min_size=1, max_size=5),
    label=st.sampled_from(["a;b", "a,b", 'a "b"', "a\tb", "a\nb", "None", "0,5", "é"]),
    label_at=st.integers(0, 3),
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_dialect_is_read_to_the_last_bit(read, rows, label, label_at, separator, decimal, quoting, newline):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline)
    for name, fields in [("label", list("abc")), *((label, [f"{x:.17e}" for x in row]) for row in rows)]:
        fields = [field.replace(".", decimal) for field in fields]
        writer.writerow([*fields[:label_at], name, *fields[label_at:]])
    features = read(text.getvalue())
    assert features.rows.tolist() == rows
    assert set(features.labels) == {label}


@quick
@given(st.lists(st.sampled_from([*',,;\t\n\n\r" ', "label", "a", "0", "1", "2.5", "nan", "\0"])).map("".join))
def test_any_text_gives_finite_rows_or_a_message(read, content):
    try:
        features = read(content)
    except InputError:
        return
    assert np.isfinite(features.rows).all()
    assert features.labels is None or len(features.labels) == len(features.rows)
