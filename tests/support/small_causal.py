"""Random causal models of many architectures, small enough to run in milliseconds. They fit the toy tokenizer."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

_SHAPE = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
_MODERN = {"intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 1024}
_EXTRA = {
    "gpt2": {},
    "gpt_neo": {"attention_types": [[["global", "local", "global"], 1]], "window_size": 5},
    "gpt_neox": {"intermediate_size": 48, "rotary_pct": 0.5},
    "bloom": {},
    "falcon": {},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3},
    "mamba": {"state_size": 4},
    "mistral": {**_MODERN, "sliding_window": 6},
    "gemma": {**_MODERN, "head_dim": 8},
    "qwen3": {**_MODERN, "head_dim": 8},
}


def small_causal(family, **changes):
    """Weights are large enough for attention to be far from even."""
    tokens = {"vocab_size": 257, "bos_token_id": 256, "eos_token_id": 256, "pad_token_id": 256}
    settings = {**_SHAPE, **tokens, "initializer_range": 0.3, **_EXTRA.get(family, _MODERN), **changes}
    if family == "mamba":  # as in a published config
        del settings["num_attention_heads"]
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **settings)).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    return model.requires_grad_(False)


def random_ids(rows, length):
    return torch.randint(256, (rows, length), generator=torch.Generator().manual_seed(1))


def state_of(model):
    """All that a borrower could leave changed."""
    return (
        model.config._attn_implementation,
        [(len(part._forward_hooks), len(part._forward_pre_hooks), part.training) for part in model.modules()],
        [(weight.requires_grad, weight.sum().item()) for weight in model.parameters()],
    )
