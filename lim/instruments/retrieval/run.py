"""Asking a model for an answer at each position of a prompt, plainly and under each remedy."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from lim.backends.kernels import fused_activations, quick_products
from lim.backends.local import Outline, Pretrained
from lim.backends.reader import Reader, end_tokens, shared_length
from lim.config.audit import RetrievalSettings
from lim.errors import LimError
from lim.instruments.retrieval.grid import Cell
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.retrieval.reorder import to_edges
from lim.instruments.retrieval.rotary import rescaled_positions, why_not_rotary
from lim.instruments.sinks.ablate import Ablation, ablated
from lim.instruments.sinks.mask import Mask
from lim.progress import progress
from lim.store.pieces import remembered

PLAIN = "none"
#: What tables call the ablation when no head is a sink and the strongest are ablated instead.
NO_SINKS = "strongest_head_ablation"
_EAGER_CHUNK = 256


def choose_remedies(settings: RetrievalSettings, outline: Outline) -> tuple[list[str], dict[str, str]]:
    """The remedies to run, and why "all" left out any other. One that is named but cannot run is refused."""
    recurrent = not hasattr(outline.config.get_text_config(), "num_attention_heads")
    obstacles = {
        "reorder": None,
        "rotary": why_not_rotary(outline.config),
        "sink_ablation": f"{outline.config.model_type} has no attention" if recurrent else None,
    }
    for name in settings.remedies:
        if why := obstacles.get(name):
            raise LimError(f"remedies: {name} does not suit {outline.name}: {why}")
    wanted = [name for name in obstacles if {name, "all"} & set(settings.remedies)]
    return [name for name in wanted if not obstacles[name]], {name: why for name in wanted if (why := obstacles[name])}


def retrieval_answers(
    loaded: Pretrained,
    cells: Sequence[Cell],
    settings: RetrievalSettings,
    mask: Mask | None = None,
    scratch: Path | None = None,
) -> pd.DataFrame:
    """A row for each question that was put. The sink ablation needs `mask`. Finished trials are kept in `scratch`."""
    remedies = [PLAIN, *choose_remedies(settings, loaded.outline)[0]]
    # Trials go outermost, so that the time left is soon a fair estimate.
    work = [
        (trial, cell, remedy)
        for trial in range(1, settings.trials + 1)
        for cell in cells
        for remedy in remedies
        if trial <= cell.trials and (remedy == PLAIN or trial <= (settings.remedy_trials or trial))
    ]
    rows = []
    with fused_activations(loaded.model), quick_products(loaded.model):
        for trial, cell, remedy in progress(work, what="retrieval", unit="trial", smoothing=0.05):
            name = NO_SINKS if remedy == "sink_ablation" and mask and not mask.found else remedy
            labels = {
                "task": cell.task.name,
                "context_length": cell.context_length,
                "items": cell.items,
                "remedy": name,
            }
            compute = partial(_trial, loaded, cell, trial, remedy, settings, mask)
            answers = remembered(scratch, f"{cell.task.name}-{cell.context_length}-{remedy}-{trial}", compute)
            rows += [{**labels, "trial": trial, **answer} for answer in answers]
    return pd.DataFrame(rows)


def _trial(
    loaded: Pretrained, cell: Cell, trial: int, remedy: str, settings: RetrievalSettings, mask: Mask | None
) -> list[dict[str, Any]]:
    questions = cell.questions(trial)
    if remedy == "reorder":
        if questions[0].query != questions[-1].query:
            # Each query reorders the context its own way, so a trial puts one; a stride of 7 visits all depths early.
            stride = 7 if len(questions) % 7 else 1
            questions = [questions[(trial - 1) * stride % len(questions)]]
        questions = [to_edges(question, settings.reorder_top) for question in questions]
    reader, rows = Reader(loaded.model, _EAGER_CHUNK if remedy == "sink_ablation" else None), []
    with _applied(loaded.model, remedy, settings, mask):
        for _, group in groupby(questions, key=lambda question: question.items):
            encoded = [(question, *cell.task.encode(loaded.tokenizer, question)) for question in group]
            if remedy == "rotary":  # heads are ranked by the last token that a context's questions share
                reader.forget()
                first = encoded[0][1]
                reader.logits(first[: max(1, min(shared_length(first, prompt) for _, prompt, _ in encoded))])
            rows += [_ask(loaded, reader, cell.task, *parts, settings.max_new_tokens) for parts in encoded]
    return rows


def _applied(model: Any, remedy: str, settings: RetrievalSettings, mask: Mask | None) -> AbstractContextManager[Any]:
    if remedy == "rotary":
        return rescaled_positions(model, *settings.rotary_ratios)
    if remedy == "sink_ablation":
        assert mask is not None
        ablation = Ablation(settings.ablation_mode, mask.heads, rate=settings.ablation_rate, seed=settings.seed)
        return ablated(model, ablation)
    return nullcontext()


def _ask(
    loaded: Pretrained, reader: Reader, task: Task, question: Question, prompt: list[int], answer: list[int], limit: int
) -> dict[str, Any]:
    """The answer's log-probability and the greedy reply, which is decoded only as far as its score needs."""
    room = (loaded.outline.context or 2**62) - len(prompt)
    if len(answer) > room:  # reordering can change the count by a token
        cause = f"a prompt of {len(prompt) + len(answer):,} tokens is longer than the context of {len(prompt) + room:,}"
        raise LimError(f"{task.name}: {cause}; choose smaller --lengths")
    logits = reader.logits(prompt + answer[:-1], last=len(answer))
    log_p = float(logits.log_softmax(-1)[torch.arange(len(answer)), answer].sum())
    if logits.isnan().any():
        raise LimError(f"{loaded.name}: its logits are not finite in {loaded.dtype}; use float32")
    # That pass has also decoded greedily, up to and including the first token that departs from the answer.
    chosen = logits.argmax(-1).tolist()
    known = chosen[: shared_length(chosen, answer) + 1]
    reply: list[int] = []
    ends, text, cut = end_tokens(loaded.model, loaded.tokenizer), "", True
    while cut and len(reply) < min(limit, room):
        reply.append(known[len(reply)] if len(reply) < len(known) else int(reader.logits(prompt + reply).argmax()))
        text = loaded.tokenizer.decode(reply, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        cut = reply[-1] not in ends and not task.settled(text, question)
    scores = {"correct": task.correct(text, question), "log_p": log_p, "cut": cut}
    return {
        "position": question.position,
        "tokens": len(prompt),
        "answer": question.answers[0],
        "reply": text,
        **scores,
    }
