"""Finished pieces of a long run, kept so that a second start goes on from them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lim.store.whole import whole_file


def remembered(scratch: Path | None, name: str, compute: Callable[[], Any]) -> Any:
    """The JSON value stored as `name`, computed first if it is not there. Without `scratch`, nothing is stored."""
    if scratch is None:
        return compute()
    path = scratch / f"{name}.json"
    if not path.is_file():
        text = json.dumps(compute())
        with whole_file(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return json.loads(path.read_text(encoding="utf-8"))
