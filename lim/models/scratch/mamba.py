"""Mamba: a state-space model, which reads in order and has no attention."""

from transformers import MambaConfig, MambaForCausalLM

from lim.config.training import ShapeSettings
from lim.models.scratch.build import MARKER_IDS

MODEL = MambaForCausalLM


def build(shape: ShapeSettings, vocabulary: int, context: int) -> MambaForCausalLM:
    config = MambaConfig(
        vocab_size=vocabulary,
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        initializer_range=shape.init_scale,
        tie_word_embeddings=shape.tied,
        **MARKER_IDS,
    )
    return MODEL(config)
