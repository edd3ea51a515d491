"""Where a pretrained model's weights go, and in which precision."""

import warnings
from typing import Any

import psutil
import torch

#: The share of a card that weights may fill. The rest is for activations.
_FOR_WEIGHTS = 0.7


def card_sizes(device: torch.device) -> dict[int, int]:
    """The bytes of each card that a model may use: the one named, or all for plain "cuda"."""
    if device.type != "cuda":
        return {}
    cards = range(torch.cuda.device_count()) if device.index is None else [device.index]
    return {card: torch.cuda.get_device_properties(card).total_memory for card in cards}


def automatic_dtype(name: str, parameters: int, cards: dict[int, int]) -> torch.dtype:
    if not cards or 4 * parameters < sum(cards.values()) / 2:
        return torch.float32
    cause = f"{name} runs in bfloat16, since float32 would fill over half of the GPU memory"
    warnings.warn(f"{cause}; layer profiles converge less often in it, and --dtype float32 overrules it", stacklevel=1)
    return torch.bfloat16


def spreading(size: int, cards: dict[int, int]) -> dict[str, Any]:
    """For `from_pretrained`: nothing if `size` bytes suit one card; else all the cards, and the host for the rest."""
    room: dict[int | str, int] = {card: int(_FOR_WEIGHTS * total) for card, total in cards.items()}
    if not room or size <= next(iter(room.values())):
        return {}
    return {"device_map": "balanced", "max_memory": room | {"cpu": psutil.virtual_memory().available}}
