"""The loss of a batch, for a causal or an encoder-decoder model."""

from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from lim.tasks.vocabulary import END, PAD

_IGNORED = -100


class Loss(nn.Module):
    """The summed cross-entropies of the responses' scored tokens and, with `on_prompt`, of the prompts.

    With `uneven`, prompts are padded on the right, and each is read as if it were alone.
    """

    def __init__(self, model: Any, on_prompt: bool = False, uneven: bool = False) -> None:
        super().__init__()
        self.model, self._on_prompt, self._uneven = model, on_prompt, uneven

    def forward(self, prompt: torch.Tensor, response: torch.Tensor, scored: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Padding goes on the right, where no scored token can see it, so no attention mask is needed.
        # Any token can stand there, and the pad token would make transformers warn of the missing mask.
        given, labels = response.masked_fill(response == PAD, END), response.masked_fill(~scored, _IGNORED)
        if self.model.config.is_encoder_decoder:
            return (self._through_encoder(prompt, given, labels),)
        tokens, kept = torch.cat([prompt, given], dim=1), response.shape[1]
        padding = nn.functional.pad(prompt == PAD, (0, kept))
        targets = [nn.functional.pad(labels, (prompt.shape[1], 0), value=_IGNORED)]
        if self._on_prompt:
            targets.append(nn.functional.pad(prompt.masked_fill(prompt == PAD, _IGNORED), (0, kept), value=_IGNORED))
        if self._uneven:
            order = padding.argsort(dim=1, stable=True)
            tokens, *targets = (rows.gather(1, order) for rows in (tokens.masked_fill(padding, END), *targets))
        if self._uneven or self._on_prompt:
            kept = tokens.shape[1] - 1
        logits = self.model(input_ids=tokens[:, :-1], logits_to_keep=kept, use_cache=False).logits[:, -kept:]
        return tuple(_summed(logits, target[:, -kept:]) for target in targets)

    def _through_encoder(self, prompt: torch.Tensor, given: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        given = nn.functional.pad(given[:, :-1], (1, 0), value=self.model.config.decoder_start_token_id)

        def loss(rows: slice | torch.Tensor, length: int) -> torch.Tensor:
            logits = self.model(input_ids=prompt[rows, :length], decoder_input_ids=given[rows], use_cache=False).logits
            return _summed(logits, labels[rows])

        if not self._uneven:
            return loss(slice(None), prompt.shape[1])
        lengths = (prompt != PAD).sum(dim=1)  # an encoder would see the padding, so each length has its own pass
        return torch.stack([loss(lengths == length, length) for length in lengths.unique().tolist()]).sum()


def trust_inputs(model: Any) -> None:
    """Spare GPT-2 and Llama the search for padding and for packed sequences, which `Loss` never gives them.

    Each search makes the host wait for the device. Compiled, the second one builds a mask, which rules out the
    quickest attention kernel. An implementation for which no mask is registered is simply causal.
    """
    if getattr(model.config, "lim_family", None) in ("gpt2", "llama"):
        AttentionInterface.register("lim_causal", sdpa_attention_forward)
        model.config._attn_implementation = "lim_causal"
        model.base_model.warn_if_padding_and_no_attention_mask = lambda *_: None


def _summed(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
