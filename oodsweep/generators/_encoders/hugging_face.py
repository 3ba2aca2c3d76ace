"""The models of transformers and sentence-transformers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from oodsweep.errors import InputError, import_extra
from oodsweep.generators._encoders.model import Model
from oodsweep.generators._encoders.networks import as_classifier, pixels, running
from oodsweep.generators.corpora import Corpus, Kind

_INPUTS = {"texts": "input_ids", "images": "pixel_values"}
_CLASSIFIERS = {"texts": "ForSequenceClassification", "images": "ForImageClassification"}


def load_hugging_face(name: str, sample: Corpus, seed: int) -> Model:
    """Load a model by its name or folder, to give the features that its makers intended."""
    transformers = import_extra("transformers", "transformers")
    if sample.kind == "texts":
        library = import_extra("sentence_transformers", "transformers")
        if library.util.is_sentence_transformer_model(name):
            return _sentence_model(library.SentenceTransformer(name, trust_remote_code=False))
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if any(architecture.endswith(_CLASSIFIERS[sample.kind]) for architecture in config.architectures or ()):
        model = _classifier_model(name, sample)
        if model.classifier:
            return model
    return _text_model(name) if sample.kind == "texts" else _image_model(name)


def _sentence_model(network: Any) -> Model:
    """Leave the pooling, the length limit, the prompt and the normalisation to the library."""
    import transformers

    def encode(texts: list[str]) -> Any:
        return network.encode(texts, batch_size=len(texts), convert_to_tensor=True, show_progress_bar=False)

    model = Model(running(network, encode), variant="sentence-transformers")
    if isinstance(network.tokenizer, transformers.PreTrainedTokenizerBase):
        return replace(model, lengths=partial(_token_counts, network.tokenizer))
    return model


def _classifier_model(name: str, sample: Corpus) -> Model:
    """Take the input of the last linear layer, so that the features go with the head."""
    import torch

    network, _ = _load(name, sample.kind, f"AutoModel{_CLASSIFIERS[sample.kind]}")
    layer = [module for module in network.modules() if isinstance(module, torch.nn.Linear)][-1]
    inputs: list[Any] = []
    layer.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))

    def logits_and_features(batch: Any) -> tuple[Any, Any]:
        output = network(**batch) if sample.kind == "texts" else network(batch)
        return output.logits, inputs.pop()

    features = running(network, lambda batch: logits_and_features(batch)[1])
    logits = running(network, lambda batch: logits_and_features(batch)[0])
    if sample.kind == "texts":
        model = replace(_reading_texts(name, network, features), variant="the classifier's input")
    else:
        model = _reading_images(name, features)
    batch = model.prepare(sample.items[:1])
    names = [network.config.id2label[row] for row in sorted(network.config.id2label)]
    return replace(model, classifier=as_classifier(layer, features(batch), logits(batch), names))


def _text_model(name: str) -> Model:
    network, _ = _load(name, "texts", "AutoModel")
    network = network.get_encoder() if network.config.is_encoder_decoder else network

    def mean_token(tokens: Any) -> Any:
        mask = tokens.attention_mask.unsqueeze(-1)
        return (network(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)

    return _reading_texts(name, network, running(network, mean_token))


def _image_model(name: str) -> Model:
    import torch

    network, missing = _load(name, "images", "AutoModel")
    pooler_is_trained = not any("pooler" in key for key in missing)
    has_class_token = any("cls_token" in key or "class_embedding" in key for key in network.state_dict())
    if network.config.model_type == "vit_mae":
        network.config.mask_ratio = 0.0

    def pool(batch: Any) -> Any:
        options = {}
        if network.config.model_type == "vit_mae":  # it shuffles the patches by this noise, even to mask none
            patches = torch.arange(network.embeddings.patch_embeddings.num_patches, device=batch.device)
            options["noise"] = patches.expand(len(batch), -1)
        output = network(batch, **options)
        if pooler_is_trained and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:  # a map for each channel
            return states.mean((2, 3))
        return states[:, 0] if has_class_token else states.mean(1)

    return _reading_images(name, running(network, pool))


def _load(name: str, kind: Kind, auto_class: str) -> tuple[Any, list[str]]:
    """Return a network, and the names of the weights that its checkpoint lacks."""
    import transformers

    loader = getattr(transformers, auto_class)
    network, report = loader.from_pretrained(name, trust_remote_code=False, output_loading_info=True)
    if network.main_input_name != _INPUTS[kind] or hasattr(network, "text_model"):
        raise InputError(f"{name} is not an encoder of {kind} alone; for CLIP, use open_clip/ARCHITECTURE/WEIGHTS")
    # transformers draws missing weights at random. As NaN, they fail the check of the first batch if they matter.
    for key, weights in network.named_parameters():
        if key in report["missing_keys"]:
            weights.data.fill_(float("nan"))
    return network, list(report["missing_keys"])


def _reading_texts(name: str, network: Any, forward: Callable[[Any], Any]) -> Model:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    longest = min(tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512))
    tokenize = partial(tokenizer, padding=True, truncation=True, max_length=longest, return_tensors="pt")
    return Model(forward, tokenize, partial(_token_counts, tokenizer))


def _token_counts(tokenizer: Any, texts: list[str]) -> list[int]:
    return [len(tokens) for tokens in tokenizer(texts, truncation=True, return_attention_mask=False).input_ids]


def _reading_images(name: str, forward: Callable[[Any], Any]) -> Model:
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    return Model(forward, partial(pixels, partial(_process, processor)))


def _process(processor: Any, image: Any) -> Any:
    return processor(image, return_tensors="pt").pixel_values[0]
