"""What lim knows about pretrained architectures, by transformers' `model_type`.

An entry here is part of the code of that family's runs alone, so a new one makes no other run stale.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """An architecture whose logits are a linear map of its base model's output, with nothing after it."""

    #: A block's submodules whose output at one position reaches no other position within the block.
    #: The last block needs them only at the last position.
    position_wise: tuple[str, ...]


#: For conductance in one pass. Any other family goes through Captum.
ADAPTERS = {
    "gpt2": Family(("attn.c_proj", "mlp")),
    "gpt_neo": Family(("attn.attention.q_proj", "attn.attention.out_proj", "mlp")),
    "gpt_neox": Family(("attention.dense", "mlp")),
    "phi": Family(("self_attn.q_proj", "self_attn.dense", "mlp")),
    "llama": Family(("self_attn.q_proj", "self_attn.o_proj", "mlp")),
    "qwen2": Family(("self_attn.q_proj", "self_attn.o_proj", "mlp")),
}

#: For the rotary remedy: those that pair feature i with feature i + half, in every layer, and have been tested.
ROTARY = ("gemma", "gpt_neox", "granite", "llama", "mistral", "mixtral", "olmo2", "phi", "phi3", "qwen2", "qwen3")

#: Their caches or their batches give other values than a plain pass, so they read each prompt alone and anew.
UNCACHED = ("dory", "git", "moshi", "prophetnet", "xlstm")

#: They have a causal class, and yet attend both ways unless the config says `is_decoder`.
BOTH_WAYS = ("bert-generation", "cpmant", "xlnet")
