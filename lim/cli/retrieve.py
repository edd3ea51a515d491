"""`lim retrieve MODEL --out DIR`."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import lim
from lim.cli.options import (
    ASKING,
    add_asking_options,
    add_model_options,
    given,
    model_options,
    print_requests,
    server_options,
)
from lim.errors import LimError

_QUESTIONS = ["tasks", "lengths", "items", "up_to", "positions", "trials", "max_new_tokens", "seed", "needles", "hops"]
_OTHERS = ["controls", "remedies", "remedy_trials", "search_trials", "reorder_top", "ranker_error", "votes"]
_OTHERS += ["sorting_rounds", "calibration_strength", "rotary_ratios", "ablation_mode", "ablation_rate"]
TASKS = ("key_value", "needle", "multi_needle", "chain", "near_miss", "indirect")
FILES = ("data", "distractors", "template", "out")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder for tables and figure")
    add_retrieval_options(
        parser,
        tasks="key_value needle",
        lengths="what fits up to 1024, a half and a quarter",
        remedies="none",
        remedy_trials="all",
    )


def add_question_options(parser: argparse.ArgumentParser, **defaults: str) -> None:
    """`defaults` are for the help alone; an option that is not given stays None."""
    add = parser.add_argument_group("retrieval").add_argument
    add("--tasks", nargs="+", choices=TASKS, help=f"built-in tasks (default: {defaults['tasks']})")
    add("--lengths", metavar="N", nargs="+", type=int, help=f"tokens in a prompt (default: {defaults['lengths']})")
    add("--items", metavar="N", nargs="+", type=int, help="instead of --lengths: pairs or documents in a prompt")
    add("--up-to", metavar="N", help="instead of --lengths: N tokens, or 'context', and each half of that down to 512")
    add("--positions", metavar="N", type=int, help="evenly spaced positions to test (default: 10)")
    add(
        "--trials",
        metavar="N",
        type=int,
        help=f"at each position; of a file, its first N (default: {defaults['trials']})",
    )
    add("--max-new-tokens", metavar="N", type=int, help="the longest reply (default: 100)")
    add("--seed", metavar="N", type=int, help="for the prompts (default: 0)")
    add("--needles", metavar="N", type=int, help="the numbers that multi_needle asks for (default: 3)")
    add("--hops", metavar="N", type=int, help="the facts that chain joins (default: 2)")
    add = parser.add_argument_group("your own questions").add_argument
    add("--data", metavar="FILE", type=Path, help="a table or JSON Lines of questions, answers and passages")
    add("--columns", metavar="ROLE=NAME", nargs="+", help="its columns, as in question=Q answer=A passage=P title=T")
    add(
        "--distractors",
        metavar="FILE",
        type=Path,
        help="passages, as text, JSON Lines or a table (default: other rows')",
    )
    add("--template", metavar="FILE", type=Path, help="your prompt, in Jinja; it gets question and documents")


def add_retrieval_options(parser: argparse.ArgumentParser, **defaults: str) -> None:
    add_question_options(parser, **defaults, trials="20")
    add = parser.add_argument_group("checks").add_argument
    add("--fail-above", metavar="GAP", type=_share, help="exit 3 if a region is clearly more than this below the best")
    controls = "do not also ask with no documents, and with the right one alone"
    add("--no-controls", dest="controls", action="store_const", const=False, help=controls)
    add_asking_options(parser)
    add = parser.add_argument_group("remedies").add_argument
    names = (
        "reorder",
        "fallible_reorder",
        "voting",
        "attention_sorting",
        "calibration",
        "rotary",
        "sink_ablation",
        "all",
    )
    add(
        "--remedies",
        nargs="*",
        choices=names,
        help=f"all is reorder, rotary and sink_ablation (default: {defaults['remedies']})",
    )
    add(
        "--remedy-trials", metavar="N", type=int, help=f"run them on the first N (default: {defaults['remedy_trials']})"
    )
    add("--search-trials", metavar="N", type=int, help="choose their settings on N further trials (default: 0)")
    add("--scores", metavar="FILE", type=Path, help="your ranker's question, passage and score (default: BM25)")
    add("--ranker-error", metavar="RATE", type=float, help="how often fallible_reorder errs (default: 0.3)")
    add("--votes", metavar="N", type=int, help="the orders that voting asks under (default: 5)")
    add("--sorting-rounds", metavar="N", type=int, help="how often attention_sorting sorts (default: 1)")
    add("--calibration-strength", metavar="POWER", type=float, help="0 changes nothing (default: 1)")
    add("--reorder-top", metavar="N", type=int, help="move only the N best-ranked items (default: all)")
    add("--rotary-ratios", metavar=("LOW", "HIGH"), nargs=2, type=float, help="divisors of position (default: 1.2 1.8)")
    add("--ablation-mode", choices=("column", "head"), help="what the sink ablation drops (default: column)")
    add("--ablation-rate", metavar="RATE", type=float, help="the chance of a drop (default: 1)")


def _share(text: str) -> float:
    if not re.fullmatch(r"0|0?\.\d+", text):
        raise argparse.ArgumentTypeError("must be a share from 0 to below 1, such as 0.1 for ten points")
    return float(text)


def question_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    pairs = [pair.partition("=") for pair in arguments.columns or ()]
    if stray := [role for role, _, name in pairs if not name]:
        raise LimError(f"columns: '{stray[0]}' is not of the form question=NAME; quote a name that has spaces")
    columns = {"columns": {role: name for role, _, name in pairs}} if pairs else {}
    return given(arguments, *_QUESTIONS, "system", "chat_template") | columns


def retrieval_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return question_settings(arguments) | given(arguments, *_OTHERS, *ASKING)


def check_gap(result: Any, allowed: float | None, models: int = 1) -> None:
    """A curve that could not be judged does not pass."""
    if allowed is None:
        return
    shapes = result.shapes.query("measure == 'accuracy'") if len(result.shapes) else result.shapes
    if len(shapes) and (worst := shapes.sort_values("gap_low", ascending=False).iloc[0])["gap_low"] > allowed:
        where = f"{worst['model']}, " if "model" in worst else ""
        gap = f"one region is at least {worst['gap_low']:.2f} below another, and --fail-above allows {allowed:g}"
        print(f"lim: in {where}{worst['task']} at {worst['context_length']:,} tokens, {gap}", file=sys.stderr)
        sys.exit(3)
    curves = result.retrieval.filter(["model", "task", "context_length"]).drop_duplicates()
    left_out = "model" in curves and curves["model"].nunique() < models
    if left_out or not len(shapes) or shapes["gap_low"].count() < len(curves):
        raise LimError("--fail-above: a curve has too few answers to be judged")


def run(arguments: argparse.Namespace) -> None:
    options = given(arguments, *FILES, "scores") | model_options(arguments) | server_options(arguments)
    result = lim.retrieve(arguments.model, **options, **retrieval_settings(arguments))
    if arguments.dry_run:
        print_requests(result.requests, arguments)
        return
    print(*result.summary, f"Wrote retrieval.csv and retrieval.png to {arguments.out}", sep="\n")
    if len(result.recommendation):
        print(f"The lines that apply the remedy are in {arguments.out / 'remedy.py'}")
    check_gap(result, arguments.fail_above)
