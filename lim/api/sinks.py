"""`lim.sinks`: a model's attention sinks."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lim.config.attention import TextSinkSettings
from lim.formats.text import read_text
from lim.store.provenance import FILE_NAME, write_provenance
from lim.store.whole import check_writable, whole_files

if TYPE_CHECKING:
    from lim.instruments.sinks.run import Sinks

TEXT_LIMIT_MB = 100


def sinks(
    model: Any,
    text: str | PathLike[str],
    *,
    tokenizer: Any = None,
    length: int = 64,
    samples: int = 100,
    threshold: float = 0.8,
    out: str | PathLike[str] | None = None,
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
        out: A folder for `sinks.csv`, the other tables and the heatmaps.
        dtype, device, revision, trust_remote_code: How to load the model.

    Returns:
        The DataFrames `sinks` (a row for each head), `samples` and `attention`.
    """
    settings = TextSinkSettings.parse({"length": length, "samples": samples, "threshold": threshold})
    contents = read_text(Path(text), TEXT_LIMIT_MB)
    if out is not None:
        check_writable(Path(out))

    from lim.backends.local import borrowed, inspect_pretrained, load_pretrained
    from lim.instruments.sinks.chunks import token_chunks
    from lim.instruments.sinks.run import measure_sinks
    from lim.store.paths import digest

    source: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    outline = inspect_pretrained(model, tokenizer, **source)
    chunks = token_chunks(contents, str(text), outline, settings.length, settings.samples)
    loaded = load_pretrained(model, outline.tokenizer, dtype=dtype, device=device, **source)
    with borrowed(loaded.model):
        result = measure_sinks(loaded.model, chunks)
    if out is not None:
        from lim.instruments.sinks.figure import draw
        from lim.plan.pretrained import model_label
        from lim.plots.style import house_style, save

        with whole_files(Path(out)) as folder, house_style():
            drawing = draw(result.sinks, result.attention, model_label(loaded.name), threshold, len(chunks))
            save(drawing, folder, "sinks", f"Samples of {length} tokens from {Path(text).name}.")
            result.write(folder)
            facts = {"text": str(text), "text_digest": digest(contents), "samples": len(chunks), **loaded.facts()}
            write_provenance(folder / FILE_NAME, "sinks", settings.resolved(), **facts)
    return result
