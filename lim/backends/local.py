"""Loading a pretrained causal language model, or borrowing one that the caller has loaded."""

import copy
import hashlib
import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import align_module_device
from transformers import AutoConfig, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging

from lim.backends.answers import read_answers
from lim.backends.base import Answer, Outline, Prompt
from lim.backends.device import choose_device, device_of
from lim.backends.generation import greedy_replies
from lim.backends.hub import has_tokenizer, hub_revision, model_folder, split_revision
from lim.backends.placement import automatic_dtype, card_sizes, spreading
from lim.backends.reader import end_tokens
from lim.errors import LimError, unknown
from lim.models.causal import auto_class, require_causal
from lim.plan.pretrained import adapter_base
from lim.store.paths import digest
from lim.store.provenance import checksums

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Pretrained:
    """The back end for a Hugging Face model in this process."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    name: str
    revision: str | None
    #: The precision of the computation, whatever that of the stored weights.
    dtype: str
    concurrency: int = 1

    @property
    def outline(self) -> Outline:
        return Outline(self.model.config, self.tokenizer, self.name, self.revision)

    def replies_to(self, prompts: Sequence[Prompt]) -> list[str]:
        return greedy_replies(self.model, self.outline, prompts)

    def answers_to(self, prompts: Sequence[Prompt], expected: Sequence[str], **reading: Any) -> list[Answer]:
        return read_answers(self.model, self.outline, prompts, expected, **reading)

    def in_use(self) -> AbstractContextManager[Any]:
        return borrowed(self.model)

    @cached_property
    def fingerprint(self) -> str:
        """From the weights and the tokenizer themselves: a folder or a loaded model can change and keep its name."""
        weights = hashlib.sha256()
        for module in self.model.modules():
            with align_module_device(module):  # fetches weights that are offloaded
                for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                    weights.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
        with tempfile.TemporaryDirectory() as folder:
            self.tokenizer.save_pretrained(folder)
            tokenizer = checksums(Path(folder))
        settings = [self.model.config.to_json_string(), end_tokens(self.model, self.tokenizer), self.facts()]
        return digest([weights.hexdigest(), tokenizer, settings])

    def facts(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "family": self.model.config.model_type,
            "parameters": self.model.num_parameters(),
            "revision": self.revision,
            "dtype": self.dtype,
            "device": device_of(self.model).type,
        }


def inspect_pretrained(
    model: Any, tokenizer: Any = None, *, revision: str | None = None, trust_remote_code: bool = False
) -> Outline:
    """The config and tokenizer of a name, a folder or a loaded model, which must be a causal language model."""
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        repository, revision = split_revision(name, revision)
        folder = model_folder(repository, revision, weights=False, code=trust_remote_code)
        base = adapter_base(folder)
        original = model_folder(*split_revision(base), weights=False, code=trust_remote_code) if base else folder
        with _loading(name):
            config = AutoConfig.from_pretrained(original, trust_remote_code=trust_remote_code)
            require_causal(name, config, trust_remote_code)
            if tokenizer is None:
                if not (source := next(filter(has_tokenizer, (folder, original)), None)):
                    raise LimError(f"{name}: has no tokenizer; save one beside the model")
                tokenizer = AutoTokenizer.from_pretrained(source, config=config, trust_remote_code=trust_remote_code)
        return Outline(config, tokenizer, name, hub_revision(repository, folder), adapter=bool(base))
    if not hasattr(model, "get_output_embeddings") or model.get_output_embeddings() is None:
        raise LimError(f"a model is a name, a folder or a loaded causal language model, not {type(model).__name__}")
    if tokenizer is None:
        raise LimError("a loaded model needs its tokenizer: pass tokenizer=")
    name = model.config.name_or_path or model.config.model_type
    require_causal(name, model.config, own_code=True)
    return Outline(
        model.config,
        tokenizer,
        name,
        getattr(model.config, "_commit_hash", None),
        adapter=hasattr(model, "peft_config"),
    )


def load_pretrained(
    model: Any,
    tokenizer: Any = None,
    *,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> Pretrained:
    """A name, a folder or a loaded model, ready to run inside `borrowed`.

    Precision "auto" is float32, however the weights were saved, unless they would then fill half of
    the GPUs' memory: then it is bfloat16. Device "auto" spreads a model that is too large for one card.
    A loaded model keeps its precision and devices; asking for others copies it.
    """
    if dtype != "auto" and dtype not in DTYPES:
        raise unknown("dtype", dtype, ["auto", *DTYPES])
    outline = inspect_pretrained(model, tokenizer, revision=revision, trust_remote_code=trust_remote_code)
    if isinstance(model, str | os.PathLike):
        model = _read_weights(outline, revision, dtype, choose_device(device), trust_remote_code)
    else:
        wanted = (device_of(model) if device == "auto" else choose_device(device), DTYPES.get(dtype, model.dtype))
        if wanted != (device_of(model), model.dtype):
            if len({weight.device for weight in model.parameters()} | {device_of(model)}) > 1:
                raise LimError(f"{outline.name}: is spread over devices; load it with the dtype and device to use")
            model = copy.deepcopy(model).to(*wanted)
    return Pretrained(model, outline.tokenizer, outline.name, outline.revision, str(model.dtype).removeprefix("torch."))


def load_from_node(path: Path, *, dtype: str = "auto", device: str = "auto") -> Pretrained:
    """The model that the workflow's `weights` rule fetched, copied or made.

    Precision "auto" is float32 on any card: a stored run must not depend on the node that it was given.
    """
    dtype = "float32" if dtype == "auto" else dtype
    record = json.loads((path / "model.json").read_text(encoding="utf-8"))
    source = record["name"] if record["revision"] else path
    return replace(
        load_pretrained(source, dtype=dtype, device=device, revision=record["revision"]), name=record["name"]
    )


def save_random_twin(original: Pretrained, seed: int, folder: Path) -> None:
    """Save the same architecture and tokenizer, with the weights that it would have before any training."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        twin = auto_class(original.model.config).from_config(original.model.config)
    twin.save_pretrained(folder)
    original.tokenizer.save_pretrained(folder)


@contextmanager
def borrowed(model: Any) -> Iterator[Any]:
    """Put a model in evaluation mode with frozen weights, and afterwards leave it as it was."""
    modes = [(module, module.training) for module in model.modules()]
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        yield model.eval().requires_grad_(False)
    finally:
        for module, training in modes:
            module.training = training
        for parameter in trainable:
            parameter.requires_grad_(True)


def _read_weights(outline: Outline, revision: str | None, dtype: str, device: torch.device, own_code: bool) -> Any:
    named = model_folder(*split_revision(outline.name, revision), code=own_code)
    folder = model_folder(*split_revision(base), code=own_code) if (base := adapter_base(named)) else named
    with _loading(outline.name):
        cards = card_sizes(device)
        size = _parameters(outline.config, own_code) if cards else 0
        precision = DTYPES.get(dtype) or automatic_dtype(outline.name, size, cards)
        spread = spreading(size * precision.itemsize, cards)
        model, report = auto_class(outline.config).from_pretrained(
            folder, dtype=precision, trust_remote_code=own_code, weights_only=True, output_loading_info=True, **spread
        )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random
        raise LimError(f"{outline.name}: lacks {len(missing)} of a language model's weights, such as {missing[0]}")
    if base:
        model = _adapted(model, named, outline.name)
    try:
        return model if spread else model.to(device)
    except torch.OutOfMemoryError:
        raise LimError(f"{outline.name}: does not fit on {device}; choose a smaller dtype or the CPU") from None


def _adapted(model: Any, folder: Path, name: str) -> Any:
    """The adapter is merged into the weights, so every instrument sees the plain architecture."""
    try:
        from peft import PeftModel
    except ImportError:
        raise LimError(f"{name}: is an adapter, which needs peft: install lim's extra `adapters`") from None
    with _loading(name), warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*missing adapter keys")  # they would change nothing
        return PeftModel.from_pretrained(model, folder).merge_and_unload()


def _parameters(config: Any, own_code: bool) -> int:
    with torch.device("meta"):
        return auto_class(config).from_config(copy.deepcopy(config), trust_remote_code=own_code).num_parameters()


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Keep transformers quiet, and turn its complaints about a model's files into one line."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except LimError:
        raise
    except Exception as error:  # damaged files raise errors of every kind
        if "`lim_" in str(error):
            raise LimError(f"{name}: is of a family of lim's own, which only the workflow can measure") from None
        if "trust_remote_code" in str(error):
            raise LimError(f"{name}: needs to run its own code; if you trust it, pass --trust-remote-code") from None
        raise LimError(
            f"{name}: cannot be loaded: {type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
