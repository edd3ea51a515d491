"""From a request to token ids: through the model's chat template where it has one, and as plain text otherwise."""

from collections.abc import Sequence
from typing import Any


def is_chat(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None))


def prompt_text(tokenizer: Any, request: str, lead: str = "", examples: Sequence[tuple[str, str]] = ()) -> str:
    """A request after worked `examples`. `lead` is the start of the reply, written for the model."""
    if not is_chat(tokenizer):
        worked = "".join(f"{asked}\nAnswer: {reply}\n\n" for asked, reply in examples)
        return f"{worked}{request}\n{lead or 'Answer:'}"
    texts = [*(text for example in examples for text in example), request]
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    # A model that thinks aloud first would never reach its answer; other templates ignore the switch.
    return (
        tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, enable_thinking=False) + lead
    )


def token_ids(tokenizer: Any, text: str) -> list[int]:
    """A whole prompt's tokens, never truncated. A chat template writes its own special tokens."""
    special = not is_chat(tokenizer)
    ids: list[int] = tokenizer(text, add_special_tokens=special, truncation=False, verbose=False)["input_ids"]
    return ids[:-1] if special and ids[-1] == tokenizer.eos_token_id else ids  # some tokenizers close every text


def prompt_and_answer(tokenizer: Any, request: str, lead: str, answer: str) -> tuple[list[int], list[int]]:
    """The prompt's tokens, and those that the answer has when it follows the prompt."""
    text = prompt_text(tokenizer, request, lead)
    continuation = answer if is_chat(tokenizer) and not lead else f" {answer}"
    prompt, whole = token_ids(tokenizer, text), token_ids(tokenizer, text + continuation)
    if len(whole) > len(prompt) and whole[: len(prompt)] == prompt:
        return prompt, whole[len(prompt) :]
    return prompt, tokenizer(continuation, add_special_tokens=False)["input_ids"]  # a token spans the join
