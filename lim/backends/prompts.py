"""From a prompt to token ids: through the model's chat template where it has one, and as plain text otherwise."""

from typing import Any

from lim.backends.base import Prompt


def is_chat(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None))


def prompt_text(tokenizer: Any, prompt: Prompt) -> str:
    opening = prompt.opening and _joined(tokenizer, prompt.lead, prompt.opening)
    if not is_chat(tokenizer):
        worked = "".join(f"{asked}\nAnswer: {reply}\n\n" for asked, reply in prompt.examples)
        return f"{worked}{prompt.request}\n{prompt.lead or 'Answer:'}{opening}"
    texts = [*(text for example in prompt.examples for text in example), prompt.request]
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    # A model that thinks aloud first would never reach its answer; other templates ignore the switch.
    chat = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    return f"{chat}{prompt.lead}{opening}"


def prompt_ids(tokenizer: Any, prompt: Prompt, more: str = "") -> list[int]:
    """A whole prompt's tokens, never truncated. A chat template writes its own special tokens."""
    text, special = prompt_text(tokenizer, prompt) + more, not is_chat(tokenizer)
    ids: list[int] = tokenizer(text, add_special_tokens=special, truncation=False, verbose=False)["input_ids"]
    return ids[:-1] if special and ids[-1] == tokenizer.eos_token_id else ids  # some tokenizers close every text


def prompt_and_answer(tokenizer: Any, prompt: Prompt, answer: str) -> tuple[list[int], list[int]]:
    """The prompt's tokens, and those that the answer has when it follows the prompt."""
    continuation = _joined(tokenizer, prompt.lead + prompt.opening, answer)
    ids, whole = prompt_ids(tokenizer, prompt), prompt_ids(tokenizer, prompt, continuation)
    if len(whole) > len(ids) and whole[: len(ids)] == ids:
        return ids, whole[len(ids) :]
    return ids, tokenizer(continuation, add_special_tokens=False)["input_ids"]  # a token spans the join


def _joined(tokenizer: Any, written: str, words: str) -> str:
    return words if is_chat(tokenizer) and not written else f" {words}"
