"""Python's cycle collector, kept from work that would find nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_garbage_less_often() -> None:
    """Imports and batches of spans make a great many objects that live or die together, so looking for cycles among
    them as they come is wasted. With the default threshold a long run takes more than linear time.

    Only for processes that run no agent.
    """
    gc.freeze()
    gc.set_threshold(200_000, 5, 5)


@contextmanager
def importing() -> Iterator[None]:
    """Modules last as long as the process, so the collector never looks at what this block makes."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
