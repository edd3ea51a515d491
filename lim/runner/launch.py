"""`python -m lim.runner.launch SCRIPT` runs a script of `workflow/scripts/` with less of Python's own overhead."""

import gc
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def sparing_collections() -> Iterator[None]:
    """For a whole process's work.

    Importing torch and transformers makes about a million objects that live until the end. Searching
    them for garbage again and again, and once more at exit, is a quarter of a short job's time.
    """
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.freeze()


if __name__ == "__main__":
    from lim.runner.warm import hand_over
    from lim.store.paths import WORKFLOW

    sys.argv = [str(WORKFLOW / "workflow" / "scripts" / sys.argv[1])]
    if (status := hand_over(sys.argv[0])) is not None:
        sys.exit(status)
    with sparing_collections():
        runpy.run_path(sys.argv[0], run_name="__main__")
