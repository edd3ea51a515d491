"""What start, middle and end mean, for a list and for a prompt."""

from typing import NamedTuple


class Regions(NamedTuple):
    start: slice
    middle: slice
    end: slice


def regions(first: int, last: int) -> Regions:
    """The first, central and last fifth of the positions `first` to `last`, as slices from 0.

    Each has at least two positions, where there are six. The middle takes one more where it could not be centred
    otherwise, and none of two.
    """
    count = last - first + 1
    size = max(2, round(count / 5)) if count >= 6 else 1
    margin = (count - size) // 2 if count > 2 else 1
    return Regions(
        slice(first - 1, first - 1 + size), slice(first - 1 + margin, last - margin), slice(last - size, last)
    )
