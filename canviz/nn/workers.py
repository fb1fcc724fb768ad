"""Threads that each take a whole block of work.

Torch would share each small operation among its threads, which then wait for one another. With a
browser or a second viewer on the same cores, that is several times slower than one thread alone.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

MOST_WORKERS = 8
_starting = threading.Lock()


def in_parallel[Block, T](work: Callable[[Block], T], blocks: Sequence[Block]) -> Generator[T]:
    """Each block's result in order, without gradients. Few are begun ahead of the reader, so one
    who closes this early wastes little."""
    count = min(torch.get_num_threads(), MOST_WORKERS)
    if count == 1 or len(blocks) == 1:
        yield from map(work, blocks)
        return
    with _starting:
        pool = _pool(count)
    yield from pool.map(torch.inference_mode()(work), blocks, buffersize=count)


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    def use_one_thread(_: int) -> None:
        torch.get_num_threads()  # or a thread's first operation would set the number again
        torch.set_num_threads(1)
        everyone.wait()

    pool, everyone = ThreadPoolExecutor(count, "canviz-ranking"), threading.Barrier(count)
    usual = torch.get_num_threads()
    list(pool.map(use_one_thread, range(count)))
    torch.set_num_threads(usual)  # threads that start later take the last number that was set
    return pool
