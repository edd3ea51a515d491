"""The training set as an endless shuffled stream. A batch depends only on its step, so resuming needs no state."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import count

import numpy as np

from lim.tasks.dataset import Dataset
from lim.tasks.trials import Examples


class Batches:
    """Each epoch takes the Parquet blocks in a new order, and each block's rows in a new order.

    A batch runs on into the next block or epoch, so all batches are full and every row is used.
    """

    def __init__(self, dataset: Dataset, size: int, seed: int) -> None:
        self._dataset, self._size, self._seed = dataset, size, seed
        self.rows = int(dataset.block_rows.sum())
        self._epoch = lru_cache(maxsize=1)(self._order_blocks)
        self._block = lru_cache(maxsize=1)(self._read_block)

    def __getitem__(self, step: int) -> Examples:
        pieces = []
        start, end = step * self._size, (step + 1) * self._size
        while start < end:
            epoch, row = divmod(start, self.rows)
            order, first_rows = self._epoch(epoch)
            place = int(np.searchsorted(first_rows, row, side="right")) - 1
            offset = row - int(first_rows[place])
            pieces.append([column[offset : offset + end - start] for column in self._block(epoch, int(order[place]))])
            start += len(pieces[-1][0])
        return Examples(*(np.concatenate(column) for column in zip(*pieces, strict=True)))

    def starting_at(self, first: int, ahead: bool = False) -> Iterator[Examples]:
        """With `ahead`, a thread makes the next batch while this one is in use."""
        if not ahead:
            yield from map(self.__getitem__, count(first))
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(self.__getitem__, first)
            for step in count(first + 1):
                ready, coming = coming, thread.submit(self.__getitem__, step)
                yield ready.result()

    def _order_blocks(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._dataset.block_rows))
        sizes = self._dataset.block_rows[order]
        return order, sizes.cumsum() - sizes

    def _read_block(self, epoch: int, index: int) -> list[np.ndarray]:
        block = self._dataset.train_block(index)
        order = np.random.default_rng([self._seed, epoch, index + 1]).permutation(len(block.prompt))
        return [column[order] for column in vars(block).values()]
