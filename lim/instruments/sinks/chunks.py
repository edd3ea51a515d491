"""A text as consecutive chunks of its tokens."""

from typing import Any

from lim.errors import LimError


def token_chunks(text: str, source: str, outline: Any, length: int, samples: int) -> list[list[int]]:
    """The first `samples` whole chunks of `length` tokens, without special tokens. `source` names the text."""
    if outline.context and length > outline.context:
        raise LimError(f"length: {length} tokens are more than the {outline.context} that {outline.name} takes")
    wanted, characters = length * samples, 16 * length * samples
    while True:  # a long text is tokenised only as far as needed; the margin keeps the cut out of the chunks
        ids = outline.tokenizer(text[:characters], add_special_tokens=False, verbose=False)["input_ids"]
        if len(ids) > wanted + 100 or characters >= len(text):
            break
        characters *= 4
    if len(ids) < length:
        raise LimError(f"{source}: has {len(ids)} tokens, fewer than one sample of {length}")
    outline.check_tokens(ids[:wanted], source)
    return [ids[start : start + length] for start in range(0, min(wanted, len(ids) - length + 1), length)]
