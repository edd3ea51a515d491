"""Retrieval: a local model beside plain `generate`, the client beside a bare loop, and very long prompts."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any

import pandas as pd

import lim
from benchmarks.harness import Comparison, Growth
from lim.backends.served import Server
from lim.config.audit import RetrievalSettings
from lim.config.served import Served
from lim.instruments.base import Given, Measurement
from lim.instruments.retrieval import run
from lim.store.pieces import Pieces

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = Path(__file__).parents[2] / "examples" / "questions.csv"
#: The stand-in forgets each request, since its memory counts in the peak.
_SERVE = """from tests.support.server import serving
with serving(lambda _: "0", lambda _: server.seen.clear(), delay={}) as server:
    print(server.url)
    input()"""


def _answers(model: Any, settings: RetrievalSettings, given: Given) -> Any:
    """From settings to stored answers, with the pieces that let it resume."""
    with TemporaryDirectory() as folder:
        pieces = Pieces(Path(folder, "pieces") if model.concurrency > 1 else None)
        Measurement(run, model.outline, settings, given).run(model, Path(folder), pieces)
        return pd.read_parquet(Path(folder, "answers.parquet"), columns=["correct"])["correct"].tolist()


def local(case: str, target: float, given: Given, **keys: Any) -> Comparison:
    """`generate` reads each prompt anew, and stops at the end of the reply or of its first line."""
    import torch

    from lim.backends.local import load_pretrained

    model, settings = load_pretrained(MODEL), RetrievalSettings(lengths=(1024,), controls=False, **keys)
    (cell,) = run.prepare(model.outline, settings, given)
    ends = [index for token, index in model.tokenizer.get_vocab().items() if "Ċ" in token] + [
        model.tokenizer.eos_token_id
    ]

    def peer() -> list[bool]:
        scores = []
        for question in (one for trial in range(1, cell.trials + 1) for one in cell.questions(trial)):
            ids = torch.tensor([cell.task.encode(model.tokenizer, question)[0]], device=model.model.device)
            reply = model.model.generate(ids, do_sample=False, max_new_tokens=100, eos_token_id=ends)[0, ids.shape[1] :]
            scores.append(cell.task.correct(model.tokenizer.decode(reply, skip_special_tokens=True), question))
        return scores

    def agree(ours: list[bool], theirs: list[bool]) -> tuple[bool, str]:
        return ours == theirs, f"the same {len(ours)} scores" if ours == theirs else f"{ours} and {theirs}"

    return Comparison(case, "`generate`", target, partial(_answers, model, settings, given), peer, agree, 1)


@contextmanager
def _stand_in(delay: float) -> Iterator[str]:
    """In a process of its own, which ends with its input."""
    command = [sys.executable, "-u", "-c", _SERVE.format(delay)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=QUESTIONS.parents[1], text=True, **pipes) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


def client() -> Comparison:
    import openai

    settings = RetrievalSettings(tasks=("key_value",), lengths=(1024,), trials=80)
    asked = [
        prompt.request
        for prompt in _prompts(Server("planted", Served(endpoint="http://127.0.0.1"), True).outline, settings)
    ]

    def ours() -> int:
        with _stand_in(0.2) as url:
            return len(_answers(Server("planted", Served(endpoint=url)), settings, Given()))

    def peer() -> int:
        with _stand_in(0.2) as url, ThreadPoolExecutor(8) as pool:
            create = partial(openai.OpenAI(base_url=url, api_key="none").chat.completions.create, model="planted")
            return len(
                [*pool.map(lambda text: create(messages=[{"role": "user", "content": text}], max_tokens=9), asked)]
            )

    case = "800 requests of 0.2 s, 8 at a time"
    return Comparison(case, "a bare `openai` loop", 0.9, ours, peer, lambda a, b: (a == b, f"{a} replies each"), 1)


def _prompts(outline: Any, settings: RetrievalSettings) -> Iterator[Any]:
    return run.prompts(outline, settings, run.prepare(outline, settings, Given()))


def long_prompts() -> Comparison:
    """The peer is a clock: a second for each prompt."""
    outline = Server("planted", Served(endpoint="http://127.0.0.1", tokenizer=MODEL), offline=True).outline
    settings = RetrievalSettings(tasks=("key_value",), lengths=(128_000,), trials=2)

    def ours() -> list[int]:
        return [outline.size(prompt) for prompt in _prompts(outline, settings)]

    def agree(sizes: list[int], _: None) -> tuple[bool, str]:
        return min(sizes) > 125_000 and max(sizes) <= 128_000, f"{min(sizes):,} to {max(sizes):,} tokens"

    case = "Sizing, building and tokenising 20 prompts of 128,000 tokens"
    return Comparison(case, "a second each", 1, ours, partial(sleep, 20), agree, 1)


def trials() -> Growth:
    def work(count: int) -> None:
        with _stand_in(0) as url, TemporaryDirectory() as out:
            lim.retrieve("planted", endpoint=url, tasks="key_value", items=16_000, trials=count, positions=5, out=out)

    return Growth("`lim.retrieve` of a stand-in server, with prompts of 300 kB: trials", 8, work)


CASES = [
    partial(local, "Key-value retrieval, SmolLM2-135M, 1,024 tokens", 10, Given(), tasks=("key_value",), trials=2),
    partial(local, "The same on documents", 1.7, Given(files={"data": QUESTIONS}), trials=1),
    client,
    long_prompts,
]
GROWTH = [trials]
