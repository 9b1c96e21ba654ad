"""Python's cycle collector, tuned for processes that run no user code."""

import gc


def collect_garbage_less_often() -> None:
    """Imports and batches of spans make a great many objects that live or die together, so looking for cycles among
    them as they come is wasted. With the default threshold a long run takes more than linear time.
    """
    gc.freeze()
    gc.set_threshold(200_000, 5, 5)
