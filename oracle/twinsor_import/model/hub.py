"""Models of Hugging Face's `transformers`, and example inputs for them."""

from __future__ import annotations

import importlib
import itertools
import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import Refusal
from ..dtypes import DTYPES
from .refusing import refusing

TOKENS = 16

# A trained model has other activations on text than on random tokens.
TEXT = (
    "The harbour town woke before the sun did. Fishers hauled their nets across the wet stones, "
    "a baker counted 240 loaves, and the first train left for the capital at 5:15. Nobody asked "
    "why the lighthouse had gone dark at midnight, until a child found its keeper asleep beside "
    "an open book of sums."
)

OWN_INPUTS = "write a function that returns the model and its inputs, and import FILE.py:FUNCTION"


class Options(NamedTuple):
    """The flags of the command."""

    dtype: str | None
    prompt: str | None
    tokens: int | None
    decode: bool

    def given(self) -> list[str]:
        return [f"--{name}" for name, own in self._asdict().items() if own not in (None, False)]


def is_hub_model(model: Any) -> bool:
    package = sys.modules.get("transformers")
    return package is not None and isinstance(model, package.PreTrainedModel)


def load(name: str, options: Options) -> Any:
    """By its name on the hub, or from a folder. None of the repository's own code runs."""
    install = f"install it for {sys.executable}, or add its folder to PYTHONPATH"
    with refusing("import `transformers`", install, shows_traceback=False):
        package = importlib.import_module("transformers")
        package.logging.disable_progress_bar()
    advice = (
        "name a model on Hugging Face, a folder from `save_pretrained`, a FILE.pt2 or a "
        "FILE.py:FUNCTION; a model that brings its own code needs such a function"
    )
    with refusing(f"load {name}", advice, shows_traceback=False):
        config = package.AutoConfig.from_pretrained(name, trust_remote_code=False)
        # The class that it was saved from has the head that its weights are for.
        saved = getattr(package, (config.architectures or ["AutoModel"])[0], None)
        is_model = isinstance(saved, type) and issubclass(saved, package.PreTrainedModel)
        kind: Any = saved if is_model else package.AutoModel
        dtype = DTYPES[options.dtype or "f32"]
        return kind.from_pretrained(name, config=config, dtype=dtype, trust_remote_code=False)


def cast(model: Any, dtype: str) -> None:
    """As loading in `dtype` does: computed buffers, such as RoPE's frequencies, are left alone."""
    for tensor in model.state_dict(keep_vars=True).values():
        if tensor.is_floating_point():
            tensor.data = tensor.data.to(DTYPES[dtype])


def inputs(model: Any, options: Options) -> dict[str, Any]:
    """Those of the prompt, or of the step after it."""
    config, ids = model.config, tokens(model, options)
    given: dict[str, Any] = {model.main_input_name: ids}
    if model.main_input_name == "input_features" and hasattr(config, "num_mel_bins"):
        # Whisper takes 30 seconds and no less. Its features are mostly between -1 and 1.
        shape = 1, config.num_mel_bins, 2 * config.max_source_positions
        given["input_features"] = (torch.randn(shape) / 2).to(model.dtype)
    elif model.main_input_name != "input_ids":
        raise Refusal(f"there is no example for the model's `{model.main_input_name}`", OWN_INPUTS)
    key = "decoder_input_ids" if config.is_encoder_decoder else "input_ids"
    if config.is_encoder_decoder:
        start = getattr(config, "decoder_start_token_id", None) or 0
        given[key] = torch.cat([torch.tensor([[start]]), ids[:, :-1]], 1)
    if not options.decode:
        return given
    with refusing("run the prompt", "choose fewer --tokens, or " + OWN_INPUTS), torch.no_grad():
        output = model.eval()(**given, use_cache=True, return_dict=True)
    if output.get("past_key_values") is None:
        raise Refusal(f"{type(model).__name__} returns no cache of keys", "leave out --decode")
    following = output.logits[:, -1:].argmax(-1) if "logits" in output else ids[:, :1]
    step = {key: following, "past_key_values": output.past_key_values, "use_cache": True}
    if config.is_encoder_decoder:
        step["encoder_outputs"] = (output.encoder_last_hidden_state,)
    return step


def tokens(model: Any, options: Options) -> Tensor:
    """The prompt, cut or repeated to the length asked for. With no tokenizer they are random."""
    config = model.config.get_text_config(decoder=True)
    ids = tokenized(model.name_or_path, TEXT if options.prompt is None else options.prompt)
    count = options.tokens or (TOKENS if options.prompt is None else len(ids))
    size = getattr(config, "vocab_size", 1)
    if not ids or max(ids) >= size:
        if options.prompt is not None:
            cause = "the prompt has no tokens, or the model has no tokenizer that fits it"
            raise Refusal(cause, "without --prompt, such a model gets random tokens")
        ids = torch.randint(size, [count]).tolist()
    limits = (
        getattr(config, key, 0) for key in ("max_position_embeddings", "max_target_positions")
    )
    most, needed = next(filter(None, limits), 0), count + options.decode
    if 0 < most < needed:
        raise Refusal(f"the model has {most} positions, and this takes {needed}", "lower --tokens")
    return torch.tensor([list(itertools.islice(itertools.cycle(ids), count))])


def tokenized(name: str, text: str) -> list[int]:
    """Nothing, if the model came with no tokenizer."""
    try:
        loader = sys.modules["transformers"].AutoTokenizer
        tokenizer = loader.from_pretrained(name, trust_remote_code=False) if name else None
    except (OSError, ValueError, ImportError, TypeError):
        return []
    # With no files, a tokenizer has only its special tokens.
    is_real = tokenizer is not None and len(tokenizer) > len(tokenizer.all_special_ids)
    return list(tokenizer(text).input_ids) if tokenizer is not None and is_real else []
