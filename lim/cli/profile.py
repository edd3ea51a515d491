"""`lim profile`"""

import argparse
from pathlib import Path

from lim.cli.options import add_model_options, model_options

_SETTINGS = ["window", "max_windows", "unit", "stride", "baseline", "score"]
_SETTINGS += ["rule", "steps", "tolerance", "mean_error", "engine"]
_SWITCHES = {
    "anchor": "put a start token before each window, and hold it fixed along the path",
    "scramble": "add a control: the first text with its words in random order",
    "patching": "add a second opinion from activation patching, which needs no integral",
    "word_classes": "add the analysis by part of speech (fetches spaCy's English model once)",
    "leading_space": "put a space before each window, so that its first word is tokenised like the others",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add("texts", metavar="TEXT", nargs="+", type=Path, help="text files, or folders of .txt files")
    add("--out", metavar="DIR", required=True, type=Path, help="the folder for tables and figures")
    add("--window", metavar="P", type=int, default=10, help="words or tokens in a window (default: 10)")
    add("--unit", choices=("word", "token"), default="word", help="token suits scripts without spaces (default: word)")
    add("--stride", metavar="N", type=int, default=1, help="how far each window is from the last (default: 1)")
    add("--max-windows", metavar="N", type=int, help="only the first N windows of each text")
    add("--rule", choices=("adaptive", "captum"), default="adaptive", help="how to integrate (default: adaptive)")
    add("--steps", metavar="N", type=int, help="intervals: at most 64 for adaptive and 50 for captum, unless set")
    add("--tolerance", type=float, default=0.05, help="the completeness error that counts as converged (default: 0.05)")
    add("--mean-error", metavar="SHARE", type=float, help="quicker: get only the mean profile, to within this, as 0.01")
    add("--baseline", default="zero", help="zero (default), mean, or token:TEXT")
    add("--score", choices=("absolute", "l2", "signed", "magnitude"), default="absolute", help="(default: absolute)")
    add("--engine", choices=("auto", "captum"), default="auto", help="captum runs Captum itself, as a slow reference")
    for name, meaning in _SWITCHES.items():
        add(f"--{name.replace('_', '-')}", action="store_true", help=meaning)


def run(arguments: argparse.Namespace) -> None:
    from lim.api.profile import profile

    settings = {name: getattr(arguments, name) for name in (*_SETTINGS, *_SWITCHES)}
    result = profile(arguments.model, arguments.texts, out=arguments.out, **settings, **model_options(arguments))
    print(*result.summary, sep="\n")
    print(f"Tables and figures are in {arguments.out}")
