from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from oodsweep.errors import InputError
from oodsweep.generators.corpora import open_image, read_corpus

TEXTS = ['Hi; "you", there', "NA", "42"]


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("a.csv", 'id,text,label\n1,"Hi; ""you"", there",1\n2,NA,2.0\n3,42,1\n', ["1", "2", "1"]),
        ("a.csv", '\ufeffTitle\r\nLabel;Text\r\nx;"Hi; ""you"", there"\r\n;\r\n\r\ny;NA\r\nx;42', ["x", "y", "x"]),
        ("a.csv", 'text\n"Hi; ""you"", there"\nNA\n42\n', None),
        ("a.tsv", 'text\tlabel\nHi; "you", there\tx\nNA\ty\n42\tx\n', ["x", "y", "x"]),
        ("a.jsonl", '{"Text": "Hi; \\"you\\", there"}\n\n{"text": "NA"}\n{"text": "42"}', None),
        ("a.txt", 'Hi; "you", there\n\nNA\n42\n', None),
    ],
)
def test_texts(tmp_path, name, content, labels):
    (tmp_path / name).write_bytes(content.encode())
    corpus = read_corpus(tmp_path / name)
    assert corpus.items == TEXTS
    assert (None if corpus.labels is None else corpus.labels.tolist()) == labels


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "texts,label\nhi,x\n", "did you mean 'texts'"),
        ("a.csv", "text,label\nhi,x\n,y\n", "line 3 has no text"),
        ("a.csv", "text,label\nhi,x\nyes, no,y\n", "unequal length"),
        ("a.tsv", 'text\tlabel\n"hi\tx\nthe 5" one\ty\n', "stray quote"),
        ("a.jsonl", '{"text": "hi"}\n[1]\n', "line 2 is not a JSON object"),
        ("a.jsonl", '{"text": "hi", "label": 1}\n{"text": "ho"}\n', "line 2 has no label"),
        ("a.jsonl", '{"text": "hi", "label": [1, 2]}\n', "labels are lists"),
        ("a.doc", "hi", "unknown file type"),
    ],
)
def test_bad_texts(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_corpus(tmp_path / name)


def test_an_accent_has_one_spelling(tmp_path):
    (tmp_path / "a.csv").write_bytes("text,label\ncafe\u0301,e\u0301\n".encode())
    corpus = read_corpus(tmp_path / "a.csv")
    assert (corpus.items, corpus.labels.tolist()) == (["caf\xe9"], ["\xe9"])


def test_images_take_the_name_of_their_folder(tmp_path):
    for name in ("dog/b.PNG", "dog/young/a.jpg", "cat/z.png", "cat/._z.png", "cat/notes.txt", ".cache/x.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    corpus = read_corpus(tmp_path)
    assert [Path(item).name for item in corpus.items] == ["z.png", "b.PNG", "a.jpg"]
    assert corpus.labels.tolist() == ["cat", "dog", "dog"]
    assert read_corpus(tmp_path / "cat").labels is None
    with pytest.raises(InputError, match=r"z\.png: cannot identify"):
        open_image(corpus.items[0])
    (tmp_path / "stray.png").touch()
    with pytest.raises(InputError, match=r"stray\.png is in no class"):
        read_corpus(tmp_path)


def test_images_are_upright_rgb_and_never_clipped(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: turned a quarter
    Image.new("L", (4, 2)).save(tmp_path / "turned.jpg", exif=exif)
    image = open_image(str(tmp_path / "turned.jpg"))
    assert (image.mode, image.size) == ("RGB", (2, 4))
    Image.new("I;16", (2, 2), 4000).save(tmp_path / "deep.png")
    with pytest.raises(InputError, match="more than 8 bits"):
        open_image(str(tmp_path / "deep.png"))


@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz", "excel.txt", "a.jsonl"])
def test_texts_as_other_programs_save_them(tmp_path, name):
    texts = [*TEXTS, "long " * 30_000 + "é"]
    table = pd.DataFrame({"text": texts, "embedding": [[0.5, 1.5]] * 4, "label": [1, 2, 1, 2]})
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.csv.gz")
    table.to_csv(tmp_path / "excel.txt", sep="\t", encoding="utf-16", lineterminator="\r\n", index=False)
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    corpus = read_corpus(tmp_path / name)
    assert corpus.items == texts
    assert corpus.labels.tolist() == ["1", "2", "1", "2"]
