"""GPT-2: a causal decoder with learned positions."""

from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from lim.config.training import ShapeSettings
from lim.models.scratch.build import MARKER_IDS

MODEL = GPT2LMHeadModel


def build(shape: ShapeSettings, vocabulary: int, context: int) -> GPT2LMHeadModel:
    config = GPT2Config(
        vocab_size=vocabulary,
        n_positions=context,
        n_embd=shape.width,
        n_layer=shape.layers,
        n_head=shape.heads,
        n_inner=shape.hidden,
        activation_function="gelu",  # one kernel; GPT-2's own tanh approximation takes eight
        resid_pdrop=shape.dropout,
        embd_pdrop=shape.dropout,
        attn_pdrop=shape.dropout,
        initializer_range=shape.init_scale,
        tie_word_embeddings=shape.tied,
        **MARKER_IDS,
    )
    model = MODEL(config)
    if shape.position_scale is not None:
        torch.nn.init.normal_(model.transformer.wpe.weight, std=shape.position_scale)
    if shape.mimetic_scale is not None:
        for block in model.transformer.h:
            _mimic(block.attn, shape.mimetic_scale)
    if shape.copy_scale is not None:
        for block in model.transformer.h:
            _copy_and_cancel(block.attn, shape.copy_scale)
    return model


def _mimic(attention: Any, scale: float) -> None:
    """Keys start equal to queries, and the output undoes the values. No position is favoured."""
    queries, keys, values = attention.c_attn.weight.data.chunk(3, dim=1)
    keys.copy_(queries.normal_(0, scale))
    attention.c_proj.weight.data.copy_(values.T)


def _copy_and_cancel(attention: Any, scale: float) -> None:
    """Free recall is the list less what has been said. The heads have yet to learn where to look for each."""
    values = attention.c_attn.weight.data.chunk(3, dim=1)[2]
    values.copy_(torch.nn.init.orthogonal_(torch.empty(values.shape), gain=scale))
    signs = (-1) ** torch.arange(attention.num_heads).repeat_interleave(attention.head_dim)
    attention.c_proj.weight.data.copy_(signs[:, None] * values.T)
