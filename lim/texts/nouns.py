"""The words that built-in prompts are made of."""

from functools import cache

import numpy as np

from lim.tasks.pools import nouns


@cache
def short_nouns() -> tuple[str, ...]:
    """Nouns of four to seven letters, the same for every model. Most tokenizers give most of them one token."""
    return tuple(word for word in nouns(4000, np.random.default_rng(0)) if 4 <= len(word) <= 7)


def distinct_nouns(count: int, rng: np.random.Generator) -> list[str]:
    """Random nouns. Beyond the size of the pool they are pairs, such as `otter-lamp`."""
    pool = short_nouns()
    if count <= len(pool):
        return [pool[index] for index in rng.choice(len(pool), count, replace=False)]
    pairs = (divmod(index, len(pool)) for index in rng.choice(len(pool) ** 2, count, replace=False))
    return [f"{pool[first]}-{pool[second]}" for first, second in pairs]
