"""The code blocks of the docs, page by page and in order.

A block whose first line is a comment with a file's name is that file. Of a shell block, the `oodsweep` lines run.
"""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image
from sklearn.datasets import load_digits

import oodsweep

ROOT = Path(__file__).parent.parent
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
NEEDS_A_CLUSTER = re.compile("submit|cancel|--scheduler")  # tests/cluster covers these


def blocks(page):
    return re.findall(r"(?ms)^( *)```(python|toml|sh)\n(.*?)^\1```", PAGES[page].read_text())


def unindented(indent, text):
    return re.sub(f"(?m)^{indent}", "", text)


def digits(_):
    rows, labels = load_digits(return_X_y=True)
    np.savez("train.npz", rows[::2], labels[::2])
    np.savez("test.npz", rows[1::2], labels[1::2])


def runs(sweep):
    grid = {"n": 300, "d": [10, 250], "h": [4, 8], "seed": [0, 1]}
    grid["detector"] = ["knn", "md", "irwd(n_proj=100, seed=42)"]
    for name in ("a", "detection"):
        sweep(grid, f"runs/{name}", settings={"n_test": 50})
    digits(sweep)
    data = {"pixels": {"train": "train.npz", "known": "test.npz", "unknown_labels": 2}}
    sweep({"detector": "ed"}, "runs/digits", experiment="features", data=data)


def corpora(_):
    for name in ("train", "test"):
        Path(f"{name}.csv").write_text("text,label\n" + "red card lost,a\nmy card is late,b\nlost my pin,a\n" * 4)
    Path("news.txt").write_text("the train is late\n")
    Path("chat.jsonl").write_text('{"text": "my red hat"}\n')
    Path("photos/cat").mkdir(parents=True)
    Image.new("RGB", (32, 32)).save("photos/cat/1.png")


def intents(_):
    Path("banking77").mkdir()
    topics = ["card", "loan", "pin", "fee", "refund", "cash", "transfer", "rate", "wallet", "limit"]
    for name, days in {"train": range(40), "test": range(40, 50)}.items():
        lines = [f"a question about my {topic} from day {day},{topic}\n" for topic in topics for day in days]
        Path(f"banking77/{name}.csv").write_text("text,category\n" + "".join(lines))


def study(_):
    Path("study.toml").write_text('grid = { n = 20, d = 3, h = 1, detector = "ed" }')
    oodsweep.run("study.toml")


READER_HAS = {
    "README": digits,
    "results": runs,
    "plots": runs,
    "embedding": corpora,
    "clusters": study,
    "benchmark": intents,
}
MARKS = dict.fromkeys(["questions", "thesis", "plots", "features", "folders", "report"], pytest.mark.slow)
MARKS |= dict.fromkeys(["benchmark", "embedding"], pytest.mark.extras)


@pytest.mark.parametrize("page", [pytest.param(page, marks=MARKS.get(page, ())) for page in PAGES if blocks(page)])
def test_page(page, cli, sweep):
    READER_HAS.get(page, bool)(sweep)
    namespace = {"__name__": "__main__"}
    for indent, language, text in blocks(page):
        text = unindented(indent, text)
        if named := re.match(r"# (\S+\.(py|toml))\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, namespace)
        else:
            assert language == "sh", "a study has to name its file"
            for line in re.findall(r"(?m)^oodsweep (.*?)(?: +#.*)?$", text):
                if not NEEDS_A_CLUSTER.search(line):
                    cli(line)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", PAGES[page].read_text()):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


(OWN_DETECTOR,) = (text for *_, text in blocks("plugins") if "def median_distance" in text)
CHECK = "assert (ds.status == 'done').all() and (ds.auroc > 0.5).all()\n"


def test_a_detector_of_ones_own_in_a_script_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(f"print('started')\n{OWN_DETECTOR}{CHECK}")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("started") == 1
    assert "median_distance" in done.stdout


@pytest.mark.slow
def test_a_detector_of_ones_own_in_jupyter(tmp_path):
    study = '{"grid": {"n": 200, "d": [5, 20, 80], "h": 4, "detector": ["knn", median_distance]}}'
    to_compute = f'oodsweep.plan({study}, "runs/objects")["to_compute"]'
    cells = [
        OWN_DETECTOR + CHECK,
        OWN_DETECTOR.replace("def median", "# run again, with a comment\ndef median") + f"assert {to_compute} == 0",
        f"def median_distance(train, queries):\n    return queries.max(axis=1)\nassert {to_compute} == 3",
        f'from oodsweep.results.plots import trend\ntrend(oodsweep.run({study}, "runs/objects"))',
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    assert "image/png" in notebook.cells[-1].outputs[-1].data
