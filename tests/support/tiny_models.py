"""Tiny random models of each architecture, and tokenizers of both kinds."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from lim.texts.words import DEFAULT_TEXTS, read_words

STORY = read_words(DEFAULT_TEXTS[0])
_EXTRA = {
    "gpt2": {},
    "gpt_neo": {"attention_types": [[["global", "local", "global"], 1]], "window_size": 4},
    "gpt_neox": {"intermediate_size": 32},
    "phi": {"intermediate_size": 32},
    "llama": {"intermediate_size": 32, "num_key_value_heads": 1},
    "qwen2": {"intermediate_size": 32, "num_key_value_heads": 1},
    "bloom": {},
    "qwen3": {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 8},
    "gemma3_text": {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 8, "final_logit_softcapping": 3.0},
    "mistral": {"intermediate_size": 32, "num_key_value_heads": 1, "sliding_window": 4},
    "olmo2": {"intermediate_size": 32, "num_key_value_heads": 1},
    "mixtral": {"intermediate_size": 32, "num_key_value_heads": 1, "num_local_experts": 4},
}
FAMILIES = list(_EXTRA)


def tiny_model(family, **changes):
    shape = {"vocab_size": 400, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    if family == "gpt_neo":
        shape["num_layers"] = shape.pop("num_hidden_layers")
    keys = {"initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 0, **shape, **_EXTRA[family], **changes}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **keys)).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # they start at zero, which would hide one that is left out
            parameter.normal_(std=0.1)
    return model


def byte_level_tokenizer(trim_offsets=False):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=trim_offsets, add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, initial_alphabet=alphabet, special_tokens=["<s>"], show_progress=False
    )
    tokenizer.train_from_iterator([" ".join(STORY)], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>")


def sentencepiece_tokenizer():
    """As Llama 2's: a mark for spaces, bytes for what is unknown, and special tokens around the text."""
    pieces = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *"abdehnot'", "▁t", "he", "▁the", "▁a"]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("▁", "a")]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
