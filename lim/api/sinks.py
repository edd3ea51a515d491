"""`lim.sinks`: a model's attention sinks."""

from pathlib import Path
from typing import TYPE_CHECKING

from lim.api.arguments import Model, Place, Tokenizer
from lim.api.measuring import Loading, Part, measured
from lim.api.output import Output
from lim.config.attention import TextSinkSettings
from lim.formats.text import read_text
from lim.instruments.base import Given
from lim.instruments.sinks import report
from lim.store.paths import digest

if TYPE_CHECKING:
    from lim.instruments.sinks.alpha import Sinks

TEXT_LIMIT_MB = 100


def sinks(
    model: Model,
    text: Place,
    *,
    tokenizer: Tokenizer | None = None,
    length: int = 64,
    samples: int = 100,
    threshold: float = 0.8,
    start_token: bool = False,
    out: Place | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> "Sinks":
    """Measure alpha, the mean attention that each head gives the first token.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        text: The path of a text file, whose tokens are cut into consecutive samples.
        tokenizer: Needed with a loaded model.
        length: Tokens in a sample.
        samples: The most samples to read, from the start of the text.
        threshold: The alpha above which the figure marks a head as a sink.
        start_token: Whether each sample begins with the model's start token.
        out: A folder for `sinks.csv`, the other tables and the heatmaps.
        dtype, device, revision, trust_remote_code: How to load the model.

    Returns:
        The DataFrames `sinks` (a row for each head), `samples` and `attention`.
    """
    keys = {"length": length, "samples": samples, "threshold": threshold, "start_token": start_token}
    settings = TextSinkSettings.parse(keys)
    contents = read_text(Path(text), TEXT_LIMIT_MB)
    output = None if out is None else Output(out, "sinks", [text])
    loading = Loading(dtype, device, revision, trust_remote_code)
    with measured(
        [(model, tokenizer)], {"sinks": Part(settings, Given({str(text): contents}))}, loading, output
    ) as runs:
        from lim.instruments.sinks.alpha import Sinks

        (run,) = runs["sinks"]
        result = Sinks.read(run.folder)
        if output:
            from lim.plots.style import house_style, save

            facts = {"text": str(text), "text_digest": digest(contents), **run.facts}
            with output.writing(settings.resolved(), **facts) as folder, house_style():
                save(report.figure(run), folder, "sinks", f"Samples of {length} tokens from {Path(text).name}.")
                result.write(folder)
    return result
