import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from typer.testing import CliRunner

from oodsweep.cli.features import app
from oodsweep.errors import InputError
from oodsweep.generators._encoders.model import Model
from oodsweep.generators.corpora import Corpus, open_image, read_corpus
from oodsweep.generators.encoders import LEARNED, Encoder, embed, make_encoder
from oodsweep.generators.files import FeatureFile, check_same_space, read_features
from oodsweep.generators.heads import read_head

TRAIN = ["my card is lost", "the card never came", "send money abroad", "money transfer failed"]
TEST = ["lost card", "zebra money"]
BERT = "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text("text,label\n" + "".join(f"{t},{c}\n" for t, c in zip(TRAIN, "aabb", strict=True)))
    Path("test.txt").write_text("\n".join(TEST))


@pytest.fixture
def images():
    noise = np.random.default_rng(0).integers(256, size=(40, 30), dtype=np.uint8)
    for name, image in {"a/1.png": Image.fromarray(noise), "b/1.jpg": Image.new("RGB", (20, 50), "red")}.items():
        Path("images", name).parent.mkdir(parents=True)
        image.save(Path("images", name))
    return read_corpus(Path("images"))


def texts(*items):
    return Corpus(Path("texts"), "texts", list(items), None)


def run(arguments):
    return CliRunner().invoke(app, ["embed", *arguments.split()], catch_exceptions=False)


def read(path):
    return read_features(FeatureFile(path))


def test_tfidf_learns_from_the_known_training_texts_alone():
    run("train.csv test.txt --model tfidf --out out --hold-out b --batch-size 3")
    oracle = TfidfVectorizer().fit(TRAIN[:2])
    np.testing.assert_allclose(read("out/train.npz").rows, oracle.transform(TRAIN).toarray(), rtol=1e-6)
    np.testing.assert_allclose(read("out/test.npz").rows, oracle.transform(TEST).toarray(), rtol=1e-6)
    assert read("out/train.npz").labels.tolist() == list("aabb")
    assert read("out/test.npz").labels is None


@pytest.mark.parametrize(("options", "classes"), [("", ("a", "b")), ("--hold-out b", ("a",))])
def test_every_file_records_the_classes_of_the_fit(options, classes):
    run(f"train.csv test.txt --model tfidf --out out {options}")
    assert read("out/train.npz").fitted_classes == read("out/test.npz").fitted_classes == classes


def test_texts_are_batched_by_length_and_come_back_in_their_order():
    batches = []

    def forward(batch):
        batches.append(batch)
        return np.array([[len(text)] for text in batch])

    rows = embed(Encoder(Model(forward), "texts", "lengths"), texts("a", "cccc", "bbbb", "ddddd"), batch_size=2)
    assert batches == [["ddddd", "cccc"], ["bbbb"], ["a"]]
    assert rows.ravel().tolist() == [1, 4, 4, 5]


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda batch: np.ones((len(batch), 4, 4)), r"the shape \(2, 4, 4\), not a row each"),
        (lambda batch: np.ones((len(batch), len(batch))), "not a row each"),
        (lambda batch: np.random.default_rng().random((len(batch), 4)), "not repeatable"),
        (lambda batch: np.full((len(batch), 4), len(batch)), "not repeatable"),
        (lambda batch: np.full((len(batch), 4), np.nan), "NaN"),
    ],
)
def test_a_first_batch_is_checked(forward, cause, monkeypatch):
    monkeypatch.setitem(LEARNED, "tfidf", lambda *_: Model(forward))
    with pytest.raises(InputError, match=cause):
        make_encoder("tfidf", texts(*TEST))


def test_separate_calls_share_a_space_only_if_fitted_alike():
    run("train.csv test.txt --model tfidf --dim 4 --out out")
    run("test.txt --model tfidf --dim 4 --fit train.csv --out alike.npz")
    assert Path("alike.npz").read_bytes() == Path("out/test.npz").read_bytes()
    assert "Fitted tfidf on test.txt" in run("test.txt --model tfidf --dim 4 --out apart.npz").stdout
    with pytest.raises(InputError, match=r"apart\.npz: comes from tfidf fitted on 2 texts"):
        check_same_space({path: read(path) for path in ("out/train.npz", "apart.npz")})


@pytest.mark.usefixtures("images")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train.csv test.txt --model tfidf --out x.npz", "give a folder"),
        ("train.csv --model tfidf --out x.csv", r"give an \.npz file"),
        ("train.csv train.txt --model tfidf --out x", "both be written"),
        ("train.csv --model tfidf --out x --hold-out c", r"train\.csv: unknown class 'c'"),
        ("train.csv --model tfidf --out x --hold-out a --hold-out b", "every class"),
        ("test.txt --model tfidf --out x --hold-out a", "has no labels"),
        ("train.csv --model tfidf --out x --labels category", "unknown column 'category'"),
        ("imagse --model tfidf --out x", "No such file"),
        ("images --model tfidf --out x", "holds images"),
        ("images --model tfidf --fit train.csv --out x", "made for texts"),
        ("train.csv --model timm/resnet18 --out x", "embeds images"),
        ("images --model open_clip/ViT-B-32 --out x", "names no weights"),
        (f"train.csv --model {BERT} --dim 5 --out x", "is pretrained"),
    ],
)
def test_bad_calls(arguments, cause):
    with pytest.raises(InputError, match=cause):
        run(arguments)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r'pip install "\.\[transformers\]"'):
        make_encoder(BERT, texts("hi"))


@pytest.mark.extras
@pytest.mark.parametrize("model", ["doc2vec", "fasttext"])
def test_gensim_models_learn_topics(model):
    rng = np.random.default_rng(0)
    topics = [["".join(rng.choice(list(letters), 5)) for _ in range(200)] for letters in ("abcdefgh", "stuvwxyz")]
    corpus = [" ".join(rng.choice(topics[i % 2], 10)) for i in range(604)]
    encoder = make_encoder(model, texts(*corpus[4:]), dim=16)
    rows = embed(encoder, texts(*corpus[:4]))
    similarity = np.corrcoef(rows)
    assert min(similarity[0, 2], similarity[1, 3]) > max(similarity[0, 1], similarity[2, 3]) + 0.2
    np.testing.assert_array_equal(embed(encoder, texts("?!", corpus[3]))[1], rows[3])


@pytest.mark.extras
@pytest.mark.parametrize("model", ["doc2vec", "fasttext"])
def test_gensim_models_repeat_in_another_process(model):
    Path("long.txt").write_text("\n".join(f"w{i} w{i + 1} lost card w{i + 2}" for i in range(300)))
    arguments = f"test.txt --fit long.txt --model {model} --dim 8 --out"
    run(f"{arguments} here.npz")
    run(f"{arguments} other.npz --seed 1")
    command = [sys.executable, "-m", "oodsweep", "embed", *arguments.split(), "there.npz"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    assert Path("here.npz").read_bytes() == Path("there.npz").read_bytes()
    assert not np.array_equal(read("here.npz").rows, read("other.npz").rows)


@pytest.mark.extras
def test_bert_gives_the_mean_of_the_tokens_without_padding():
    from transformers import AutoModel, AutoTokenizer

    corpus = texts("lost card", "far too long " * 400)
    rows = embed(make_encoder(BERT, corpus), corpus)
    alone = AutoModel.from_pretrained(BERT)(**AutoTokenizer.from_pretrained(BERT)("lost card", return_tensors="pt"))
    np.testing.assert_allclose(rows[0], alone.last_hidden_state[0].mean(0).detach().numpy(), atol=1e-4)


@pytest.mark.extras
def test_models_that_do_not_fit_the_input(images):
    with pytest.raises(InputError, match="not an encoder of images"):
        make_encoder(BERT, images)
    with pytest.raises(InputError, match="cannot load the model 'timm/resnet0'"):
        make_encoder("timm/resnet0", images)


@pytest.mark.extras
def test_vit_gives_its_class_token_and_not_a_random_pooler(images):
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    name = "google/vit-base-patch16-224"
    rows = embed(make_encoder(name, images), images)
    with Image.open(images.items[1]) as image:
        pixels = AutoImageProcessor.from_pretrained(name)(image, return_tensors="pt").pixel_values
    token = AutoModelForImageClassification.from_pretrained(name).vit(pixels).last_hidden_state[0, 0]
    np.testing.assert_allclose(rows[1], token.detach().numpy(), atol=1e-3)


@pytest.mark.extras
@pytest.mark.parametrize(
    ("model", "kind", "width"),
    [
        ("timm/resnet18.a1_in1k", "images", 512),
        ("timm/convnext_tiny.fb_in1k", "images", 768),
        ("timm/efficientnet_b0.ra_in1k", "images", 1280),
        ("timm/mobilenetv2_100.ra_in1k", "images", 1280),
        ("open_clip/ViT-S-32/untrained", "images", 384),
        ("open_clip/ViT-S-32/untrained", "texts", 384),
        ("open_clip/coca_ViT-B-32/untrained", "images", 512),
        ("open_clip/coca_ViT-B-32/untrained", "texts", 512),
    ],
)
def test_networks_give_one_row_whatever_the_batch(model, kind, width, images):
    corpus = images if kind == "images" else texts(*TEST)
    rows = embed(make_encoder(model, corpus), corpus)
    assert (rows.shape, rows.dtype) == ((2, width), np.float32)
    assert np.abs(rows[0] - rows[1]).max() > 0.01
    np.testing.assert_allclose(embed(make_encoder(model, corpus), corpus, batch_size=1), rows, atol=1e-3)


@pytest.mark.extras
def test_a_sentence_model_keeps_its_pooling_limit_and_normalisation():
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    corpus = texts(*TRAIN, " ".join(f"word {i}" for i in range(400)), *TEST)
    encoder = make_encoder(name, corpus)
    expected = SentenceTransformer(name).encode(corpus.items)
    np.testing.assert_allclose(embed(encoder, corpus, batch_size=3), expected, atol=1e-5)
    assert encoder.space != name  # what the same weights gave, pooled plainly


def save_tiny(architecture, **config):
    """Save an untrained image model in a folder, and return it with a function that makes its input."""
    import torch
    import transformers

    stages = {"depths": [1] * 4, "hidden_sizes": [8, 8, 16, 24]}
    layers = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 64}
    config |= layers if architecture.startswith("ViT") else stages
    if architecture.startswith("Segformer"):
        config["num_attention_heads"] = [1] * 4
    kind = getattr(transformers, architecture)
    torch.manual_seed(0)
    network = kind(kind.config_class(**config)).eval()
    processor = transformers.ViTImageProcessor(size={"height": 64, "width": 64})
    network.save_pretrained("tiny")
    processor.save_pretrained("tiny")
    pixels = [
        processor(open_image(path), return_tensors="pt").pixel_values for path in sorted(Path().glob("images/*/*"))
    ]
    return network.requires_grad_(False), torch.cat(pixels)


@pytest.mark.extras
@pytest.mark.parametrize("architecture", ["SegformerModel", "PoolFormerModel"])
def test_a_model_with_no_class_token_gives_the_mean_of_each_channel(architecture, images):
    network, pixels = save_tiny(architecture)
    rows = embed(make_encoder("tiny", images), images)
    assert rows.shape == (2, 24)
    np.testing.assert_allclose(rows, network(pixels).last_hidden_state.mean((2, 3)), atol=1e-5)


@pytest.mark.extras
def test_vit_mae_masks_nothing(images):
    network, pixels = save_tiny("ViTMAEModel")
    first, second = (embed(make_encoder("tiny", images), images) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    network.config.mask_ratio = 0.0
    np.testing.assert_allclose(first, network(pixels).last_hidden_state[:, 0], atol=1e-5)


@pytest.mark.extras
def test_weights_that_a_checkpoint_lacks_are_not_drawn_at_random(images):
    from safetensors.torch import load_file, save_file

    save_tiny("PoolFormerModel")
    weights = load_file("tiny/model.safetensors")
    del weights[next(key for key in weights if key.endswith("projection.weight"))]
    save_file(weights, "tiny/model.safetensors")
    with pytest.raises(InputError, match="may lack some of its weights"):
        make_encoder("tiny", images)


@pytest.mark.extras
@pytest.mark.usefixtures("images")
@pytest.mark.parametrize("family", ["Segformer", "PoolFormer", "ViT"])
def test_a_classifiers_head_turns_the_rows_into_its_logits(family):
    network, pixels = save_tiny(f"{family}ForImageClassification", id2label={0: "b", 1: "a"})
    run("images --model tiny --out out")
    head = read_head(Path("out/head.npz"))
    logits = read("out/images.npz").rows @ head.weight.T + head.bias
    for number, name in network.config.id2label.items():
        np.testing.assert_allclose(logits[:, head.classes.index(name)], network(pixels).logits[:, number], atol=1e-5)


@pytest.mark.extras
def test_the_head_of_a_text_classifier():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    network = AutoModelForSequenceClassification.from_pretrained(BERT).eval()
    tokenizer = AutoTokenizer.from_pretrained(BERT)
    network.save_pretrained("tuned")
    tokenizer.save_pretrained("tuned")
    run("test.txt --model tuned --out out")
    head = read_head(Path("out/head.npz"))
    logits = network(**tokenizer(TEST, padding=True, return_tensors="pt")).logits.detach()
    np.testing.assert_allclose(read("out/test.npz").rows @ head.weight.T + head.bias, logits, atol=1e-5)


@pytest.mark.extras
def test_the_head_of_a_timm_model_overwrites_no_other(images):
    import timm

    Path("head.npz").write_text("mine")
    run("images --model timm/resnet18.a1_in1k --out resnet.npz")
    assert Path("head.npz").read_text() == "mine"
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    logits = network(transform(open_image(images.items[0]))[None]).detach()[0]
    head = read_head(Path("resnet.head.npz"))
    np.testing.assert_allclose(head.weight @ read("resnet.npz").rows[0] + head.bias, logits, atol=1e-4)


@pytest.mark.extras
@pytest.mark.parametrize(("weights", "is_quick"), [("openai", True), ("laion2b_s34b_b79k", False)])
def test_clip_gets_the_activation_of_its_weights(weights, is_quick, monkeypatch):
    import open_clip

    create, networks = open_clip.create_model_and_transforms, []

    def without_download(_, pretrained, **options):
        networks.append(create("ViT-S-32", **options))
        return networks[0]

    monkeypatch.setattr(open_clip, "create_model_and_transforms", without_download)
    make_encoder(f"open_clip/ViT-B-32/{weights}", texts("hi"))
    assert ("QuickGELU" in repr(networks[0][0])) == is_quick


def process_of(batch):
    return [os.getpid()] * len(batch)


@pytest.mark.extras
def test_images_are_decoded_in_other_processes(images):
    encoder = Encoder(Model(lambda ids: np.array(ids)[:, None], process_of), "images", "processes")
    assert os.getpid() not in embed(encoder, images, batch_size=1)


@pytest.mark.extras
def test_a_broken_image_is_named_without_the_loaders_traceback(images):
    save_tiny("PoolFormerModel")
    encoder = make_encoder("tiny", images)
    Path(images.items[1]).write_text("no picture")
    with pytest.raises(InputError, match=r"\Aimages/b/1\.jpg: [^\n]*\Z"):
        embed(encoder, images, batch_size=1)


@pytest.mark.extras
def test_networks_run_without_tf32_and_leave_the_callers_choice():
    import torch

    from oodsweep.generators._encoders.networks import running

    def flags(_):
        return torch.tensor([torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32])

    torch.set_float32_matmul_precision("high")
    try:
        assert not running(torch.nn.Identity(), flags)([]).any()
        assert flags(None).all()
    finally:
        torch.set_float32_matmul_precision("highest")
