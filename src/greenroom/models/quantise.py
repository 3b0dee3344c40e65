"""Turning SmolLM's published weights into the 4-bit GGUF file that llama.cpp runs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Precision
from numpy.typing import NDArray
from tqdm import tqdm

from greenroom.spec.errors import ModelError

# By the config's model type and vocabulary size: llama.cpp's architecture and pre-tokenizer.
_FAMILIES = {
    ("smollm3", 128256): (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
    ("llama", 49152): (gguf.MODEL_ARCH.LLAMA, "smollm"),
}


def quantise(folder: Path) -> Path:
    config = json.loads((folder / "config.json").read_bytes())
    if not (family := _FAMILIES.get((config.get("model_type"), config.get("vocab_size")))):
        raise ModelError("only SmolLM can be converted here. Name a GGUF file or repository.")
    architecture, pre_tokenizer = family
    path = folder / "quantised.gguf"
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    _describe_shape(writer, config)
    _describe_tokenizer(writer, folder, config, pre_tokenizer)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, raw in tqdm(list(_tensors(folder)), "Quantising", unit="tensor", disable=None):
        weights = (raw.astype(np.uint32) << 16).view(np.float32)  # BF16 is a float's top half
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where the original pairs each head's two halves.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        precision = Precision.Q8_0 if "embed" in name else Precision.Q4_0
        precision = Precision.F32 if weights.ndim == 1 else precision
        known_as = names.get_name(name, try_suffixes=(".weight",)) or name
        writer.add_tensor(known_as, gguf.quantize(weights, precision), raw_dtype=precision)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    """Map the tensors from disk. The safetensors package cannot give BF16 to NumPy."""
    for file in sorted(folder.glob("*.safetensors")):
        with file.open("rb") as stream:
            header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
            start = stream.tell()
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                raise ModelError(f"{name} is {entry['dtype']}, not BF16. Name a GGUF file.")
            offset = start + entry["data_offsets"][0]
            yield name, np.memmap(file, np.uint16, "r", offset, tuple(entry["shape"]))


def _describe_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], pre_tokenizer: str
) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {n: (text, gguf.TokenType.NORMAL) for text, n in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    texts, kinds = zip(*(tokens[n] for n in range(config["vocab_size"])), strict=True)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = folder / "chat_template.jinja"
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    writer.add_chat_template(settings.get("chat_template") or template.read_text("utf-8"))
