"""Commands that make feature files."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodsweep.errors import InputError, import_extra

if TYPE_CHECKING:
    import numpy as np

    from oodsweep.generators.encoders import Encoder
    from oodsweep.generators.files import Features

app = typer.Typer()

HoldOut = Annotated[
    list[str] | None, typer.Option(metavar="CLASS", help="A class to embed but not learn from. Repeat for more.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Seed of everything random.")]


@app.command()
def embed(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Texts (.csv, .tsv, .jsonl, .parquet, .txt) or a folder of images."),
    ],
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="tfidf, doc2vec, fasttext, timm/NAME, open_clip/ARCHITECTURE/WEIGHTS, or a transformers or"
            " sentence-transformers model.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="An .npz file, or a folder that gets one for each input.")],
    fit: Annotated[
        Path | None,
        typer.Option(help="The texts that tfidf, doc2vec and fasttext learn from. Default: the first input."),
    ] = None,
    hold_out: HoldOut = None,
    dim: Annotated[
        int | None, typer.Option(min=1, help="Width of tfidf (at most; default 2000), doc2vec and fasttext (100).")
    ] = None,
    text: Annotated[str, typer.Option(metavar="COLUMN", help="The column of texts.")] = "text",
    labels: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of classes. Default: label.")] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Texts or images at a time.")] = 32,
    seed: Seed = 0,
) -> None:
    """Turn texts or images into feature files."""
    from oodsweep.generators import encoders
    from oodsweep.generators.corpora import read_corpus
    from oodsweep.generators.files import write_features

    targets = _targets(inputs, out)
    fit = fit or inputs[0]
    corpora = {path: read_corpus(path, text=text, label=labels) for path in {fit: None, **targets}}
    encoder = encoders.make_encoder(model, corpora[fit], hold_out=hold_out or (), dim=dim, seed=seed)
    if model.lower() in encoders.LEARNED:
        print(f"Fitted {model} on {fit}. Other texts are comparable only if embedded with --fit {fit}")
    for path, target in targets.items():
        rows = encoders.embed(encoder, corpora[path], batch_size=batch_size, progress=_progress(path.name))
        write_features(target, rows, corpora[path].labels, space=encoder.space, fitted_classes=encoder.fitted_classes)
        print(_written(target, rows.shape, labelled=corpora[path].labels is not None))
    _write_head(encoder, list(targets.values()), corpora[fit].labels)


@app.command()
def train_subspaces(
    train: Annotated[Path, typer.Argument(metavar="TRAIN", help="The feature file to train on.")],
    others: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Feature files to sample: known, unknown.")],
    out: Annotated[Path, typer.Option(help="A folder that gets an .npz file for TRAIN and for each FILE.")],
    hold_out: HoldOut = None,
    samples: Annotated[int, typer.Option(min=1, help="Feature vectors to draw for each row.")] = 50,
    dim: Annotated[
        int | None, typer.Option(min=2, help="Width. Default: 64, or the number of classes if more.")
    ] = None,
    dropout: Annotated[float, typer.Option(min=0, max=0.95, help="Share of hidden units dropped.")] = 0.3,
    epochs: Annotated[int, typer.Option(min=0, help="Passes over TRAIN.")] = 30,
    labels: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The labels' key or column in every file, or an .npy TRAIN's file."),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Train each class onto a line through the origin, and write features sampled with dropout on."""
    from oodsweep.generators._formats.faults import naming_file
    from oodsweep.generators.class_labels import is_known
    from oodsweep.generators.energy import energy_shares
    from oodsweep.generators.files import write_features

    targets = _targets([train, *others], out)
    files = _read_plain_features(train, others, labels)
    training = files[train]
    if training.labels is None:
        raise InputError(f"{train}: has no labels to train on; name them with --labels")
    with naming_file(train):
        known = is_known(training.labels, hold_out or ())
    rows = training.rows[known]
    classes = training.labels[known]

    import_extra("torch", "torch")
    from oodsweep.generators import subspaces

    network = subspaces.train_network(
        rows, classes, dim=dim, dropout=dropout, epochs=epochs, seed=seed, progress=_progress("Training")
    )
    learned = subspaces.plain_features(network, training.rows)
    _print_energy(before=energy_shares(rows, classes), after=energy_shares(learned[known], classes))
    # What the input features were learnt from is still in the output.
    fitted_classes = sorted({*classes.tolist(), *training.fitted_classes})
    for path, features in files.items():
        made = learned
        trained_on = True
        if path != train:
            made = subspaces.sample_features(network, features.rows, samples=samples, seed=seed)
            trained_on = _repeats_training_rows(path, features.rows, train, training.rows)
        provenance: dict[str, Any] = {"space": network.space, "fitted_classes": fitted_classes}
        write_features(targets[path], made, features.labels, trained_on=trained_on, **provenance)
        print(_written(targets[path], made.shape, labelled=features.labels is not None))


def _read_plain_features(train: Path, others: list[Path], labels: str | None) -> "dict[Path, Features]":
    from oodsweep.generators.files import FeatureFile, check_same_space, read_features

    source = FeatureFile(train, labels=labels)
    files = {train: read_features(source)}
    for path in others:
        files[path] = read_features(FeatureFile(path, labels=None if source.labels_path else labels), like=files[train])
    check_same_space(files)
    for path, features in files.items():
        print(f"{path}: {features.summary}")
        if features.rows.ndim != 2:
            raise InputError(f"{path}: is sampled already; give the features that it was made from")
    return files


def _repeats_training_rows(path: Path, rows: "np.ndarray", train: Path, training_rows: "np.ndarray") -> bool:
    """Look for a leak now, since a study cannot see one in sampled rows."""
    from oodsweep.generators.leaks import count_shared_rows

    try:
        count_shared_rows(train, training_rows, path, rows)
    except InputError:
        print(f"{path} holds rows of {train}. Its features are marked so, and a study cannot test on them.")
        return True
    return False


def _write_head(encoder: "Encoder", written: list[Path], labels: "np.ndarray | None") -> None:
    """Write the model's classifier, if it has one, beside its features."""
    from oodsweep.generators.class_labels import label_text
    from oodsweep.generators.heads import write_head

    classifier = encoder.model.classifier
    if classifier is None:
        return
    names = [label_text(name) for name in classifier.names]
    names_the_classes = labels is not None and set(labels.tolist()) <= set(names) and len(set(names)) == len(names)
    path = _head_path(written, encoder.space)
    classes = names if names_the_classes else None
    write_head(path, classifier.weight, classifier.bias, classes=classes, space=encoder.space)
    print(f"Wrote {path}: the model's classifier, of {len(classifier.weight)} classes")


def _head_path(written: list[Path], space: str) -> Path:
    """Choose head.npz, unless that would overwrite something other than this model's head."""
    from oodsweep.generators.heads import read_head

    path = written[0].with_name("head.npz")
    with suppress(InputError):
        if not path.exists() or read_head(path).space == space:
            return path
    return written[0].with_suffix(".head.npz")


def _targets(inputs: list[Path], out: Path) -> dict[Path, Path]:
    """Choose the file that each input is written to, before any slow work starts."""
    if out.suffix.lower() == ".npz" and len(inputs) == 1:
        return {inputs[0]: out}
    if out.is_file() or (out.suffix.lower() in (".npz", ".npy", ".csv", ".tsv", ".parquet") and not out.is_dir()):
        raise InputError(f"--out {out}: give {'an .npz file or ' if len(inputs) == 1 else ''}a folder")
    targets = [out / f"{path.absolute().stem}.npz" for path in inputs]
    for target in targets:
        if targets.count(target) > 1:
            raise InputError(f"two inputs would both be written to {target}; rename one")
        if target.resolve() in map(Path.resolve, inputs):
            raise InputError(f"{target} is an input and would be overwritten; choose another --out")
    return dict(zip(inputs, targets, strict=True))


def _progress(description: str) -> Callable[[range], Iterable[int]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    return partial(track, description=escape(description), console=Console(stderr=True))


def _written(path: Path, shape: tuple[int, ...], *, labelled: bool) -> str:
    return f"Wrote {path}: {' x '.join(map(str, shape))}, {'with' if labelled else 'without'} labels"


def _print_energy(**stages: "dict[str, np.ndarray]") -> None:
    import pandas as pd

    table = pd.DataFrame({stage: {c: share[0] for c, share in shares.items()} for stage, shares in stages.items()})
    print("Each class's share of energy along its first singular vector:")
    print(pd.concat([table, table.mean().to_frame("(mean)").T]).to_string(float_format="{:.3f}".format))
