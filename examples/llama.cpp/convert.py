"""Writes a Llama from Hugging Face as a GGUF file with no tokenizer, perhaps with a planted fault.

python convert.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf --type Q8_0
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import gguf  # type: ignore[import-not-found, unused-ignore]
from huggingface_hub import hf_hub_download  # type: ignore[import-not-found, unused-ignore]
from safetensors.torch import load_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("--type", default="F16", help="of the matrices, such as F16, Q8_0 or Q4_0")
    parser.add_argument("--rope-base", type=float, help="in place of the model's")
    parser.add_argument("--eps", type=float, help="in place of the model's")
    parser.add_argument("--swap", nargs=2, default=[], metavar="NAME", help="two GGUF tensors")
    options = parser.parse_args()
    config = json.loads(Path(hf_hub_download(options.model, "config.json")).read_text())
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}

    writer = gguf.GGUFWriter(options.file, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_rope_freq_base(options.rope_base or config["rope_theta"])
    writer.add_layer_norm_rms_eps(options.eps or config["rms_norm_eps"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    swapped = dict(zip(options.swap, reversed(options.swap)))
    for key, x in load_file(hf_hub_download(options.model, "model.safetensors")).items():
        for letter, count in heads.items():
            if key.endswith(f".{letter}_proj.weight"):
                # llama.cpp's RoPE rotates neighbours, and Hugging Face's the halves of a head.
                x = x.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        name = names.get_name(key, try_suffixes=[".weight"])
        kind = gguf.GGMLQuantizationType[options.type.upper() if x.dim() == 2 else "F32"]
        data = gguf.quantize(x.float().numpy(), kind)
        writer.add_tensor(swapped.get(name, name), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


main()
