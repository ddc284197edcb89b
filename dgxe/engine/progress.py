"""A progress bar for terminals and notebooks."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


@contextmanager
def progress_bar(label: str, done: int, total: int, wanted: bool) -> Iterator[Callable[[], Any]]:
    """Yields the function that counts one more block. A log file gets no bar."""
    # Text, not a widget: it needs no extension, and shows in a saved notebook. Jupyter reddens stderr.
    in_notebook = type(sys.stdout).__module__.startswith(("ipykernel", "google.colab"))
    stream = sys.stdout if in_notebook else sys.stderr
    shown = wanted and (in_notebook or stream.isatty())
    with tqdm(desc=label, initial=done, total=total, unit="block", file=stream, disable=not shown) as bar:
        yield bar.update
