"""Turns texts into vectors with a sentence-transformers model, which CTranslate2 runs without PyTorch."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2 import specs
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer, Truncation

from tracegrade._shared.errors import TracegradeError

_FILES = ("config.json", "model.safetensors", "tokenizer.json")
_TRUNCATION = Truncation(max_length=128)
_BATCH = 32


class Encoder:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or a name on the Hugging Face hub."""
        folder = model_folder(model)
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
            with tempfile.TemporaryDirectory() as converted:
                _bert_spec(folder).save(converted)
                self._network = ctranslate2.Encoder(converted, intra_threads=2)
        except Exception as error:  # the Rust libraries raise no narrower class
            raise TracegradeError(f"the topics model in {folder} cannot be used: {error}") from error

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """For each text, the mean of its tokens' vectors."""
        tokens = [self._tokenizer.encode(text, padding=None, truncation=_TRUNCATION).ids for text in texts]
        by_length = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
        vectors: dict[int, NDArray[np.float32]] = {}
        for start in range(0, len(texts), _BATCH):
            batch = by_length[start : start + _BATCH]
            states = np.array(self._network.forward_batch([tokens[index] for index in batch]).last_hidden_state)
            vectors |= {index: own[: len(tokens[index])].mean(axis=0) for index, own in zip(batch, states, strict=True)}
        return np.array([vectors[index] for index in range(len(texts))])


def model_folder(model: str, download: bool = True) -> Path:
    """The hub is asked only for a model that is not in its cache."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if missing := _missing(folder):
            raise TracegradeError(f"the topics model in {folder} lacks {', '.join(missing)}")
        return folder
    cause = ""
    for cached_only in (True, not download):
        try:
            folder = Path(snapshot_download(model, allow_patterns=list(_FILES), local_files_only=cached_only))
        except Exception as error:  # those of the hub, of its HTTP client and of the disk
            cause = str(error).strip().partition("\n")[0]
            continue
        if not _missing(folder):
            return folder
        cause = f"it lacks {', '.join(_missing(folder))}"
    raise TracegradeError(
        f"the topics model '{model}' is no folder, and the Hugging Face hub did not give it ({cause[:150]}). "
        "Name a folder that holds it as collector.topics.model in tracegrade.toml"
    )


def _missing(folder: Path) -> list[str]:
    return [name for name in _FILES if not (folder / name).is_file()]


def _bert_spec(folder: Path) -> Any:
    """CTranslate2's own converter would need PyTorch, only to read these weights."""
    config = json.loads((folder / "config.json").read_bytes())
    if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
        raise ValueError(f"its model_type is {config.get('model_type')}, and only bert with gelu is supported")
    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.EmbeddingsMerge.ADD,
    )
    with safe_open(folder / "model.safetensors", "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]

        def read(part: str, *names: str) -> NDArray[np.float32]:
            tensors = [file.get_tensor(f"{name}.{part}") for name in names]
            return tensors[0] if len(tensors) == 1 else np.concatenate(tensors)

        def linear(spec: Any, *names: str) -> None:
            spec.weight, spec.bias = read("weight", *names), read("bias", *names)

        def norm(spec: Any, name: str) -> None:
            spec.gamma, spec.beta = read("weight", name), read("bias", name)

        encoder.scale_embeddings = False
        encoder.embeddings[0].weight = read("weight", "embeddings.word_embeddings")
        encoder.embeddings[1].weight = read("weight", "embeddings.token_type_embeddings")
        encoder.position_encodings.encodings = read("weight", "embeddings.position_embeddings")
        norm(encoder.layernorm_embedding, "embeddings.LayerNorm")
        for number, layer in enumerate(encoder.layer):
            at, attention = f"encoder.layer.{number}", layer.self_attention
            linear(attention.linear[0], *(f"{at}.attention.self.{part}" for part in ("query", "key", "value")))
            linear(attention.linear[1], f"{at}.attention.output.dense")
            norm(attention.layer_norm, f"{at}.attention.output.LayerNorm")
            linear(layer.ffn.linear_0, f"{at}.intermediate.dense")
            linear(layer.ffn.linear_1, f"{at}.output.dense")
            norm(layer.ffn.layer_norm, f"{at}.output.LayerNorm")
    spec = specs.TransformerEncoderModelSpec(encoder)
    spec.register_vocabulary(list(map(str, range(config["vocab_size"]))))  # it is given ids, so no token is looked up
    spec.config.unk_token, spec.config.layer_norm_epsilon = "0", config["layer_norm_eps"]
    spec.validate()
    spec.optimize(quantization="int8")
    return spec
