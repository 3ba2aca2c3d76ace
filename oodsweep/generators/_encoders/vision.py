"""The models of timm and open_clip."""

from functools import partial

from oodsweep.errors import InputError, import_extra
from oodsweep.generators._encoders.model import Model
from oodsweep.generators._encoders.networks import as_classifier, pixels, running
from oodsweep.generators.corpora import Corpus


def load_timm(name: str, sample: Corpus, seed: int) -> Model:
    """Load `timm/NAME`. Its features are its classifier's input."""
    if sample.kind != "images":
        raise InputError(f"{name} embeds images, not {sample.kind}")
    timm = import_extra("timm", "timm")
    network = timm.create_model(name.removeprefix("timm/"), pretrained=True)
    prepare = partial(pixels, timm.data.create_transform(**timm.data.resolve_model_data_config(network)))
    forward = running(network, lambda batch: network.forward_head(network.forward_features(batch), pre_logits=True))
    batch = prepare(sample.items)
    logits = running(network, network)(batch)
    return Model(forward, prepare, classifier=as_classifier(network.get_classifier(), forward(batch), logits))


def load_open_clip(name: str, sample: Corpus, seed: int) -> Model:
    """Load `open_clip/ARCHITECTURE/WEIGHTS`. Its features are the joint embedding."""
    architecture, _, weights = name.removeprefix("open_clip/").partition("/")
    if not weights:
        raise InputError(f"{name} names no weights; write, for example, open_clip/ViT-B-32/laion2b_s34b_b79k")
    open_clip = import_extra("open_clip", "clip")
    torch = import_extra("torch", "clip")
    # The weights know their activation, but open_clip builds the architecture's and only warns.
    quick_gelu = open_clip.get_pretrained_cfg(architecture, weights).get("quick_gelu", False)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network, _, transform = open_clip.create_model_and_transforms(
            architecture, pretrained=None if weights == "untrained" else weights, force_quick_gelu=quick_gelu
        )
    if sample.kind == "images":
        prepare = partial(pixels, transform)
        encode = network.encode_image
    else:
        prepare = open_clip.get_tokenizer(architecture)
        encode = network.encode_text
    # CLIP and CoCa differ in whether they normalise by default. Detectors have `normalize=True` for it.
    forward = running(network, partial(encode, normalize=False))
    return Model(forward, prepare, variant="QuickGELU" if quick_gelu else "")
