"""Work in blocks of rows, on as many threads as the process allows BLAS."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

SECONDS_BEFORE_PROGRESS_BAR = 2.0  # shorter work is over before a bar could be read

_BLOCK_CELLS = 2**17  # 1 MB of doubles, which stays in the cache
_LEAST_BLOCK_ROWS = 512  # enough to hide Python's overhead
_TASKS_AHEAD_PER_THREAD = 3  # enough that no thread waits for another's slower task


@cache
def _blas() -> ThreadpoolController:
    """The BLAS libraries that the process has loaded. Finding them is slow, and so is done once."""
    return ThreadpoolController().select(user_api="blas")


class _BlasThreads:
    """Lends BLAS's threads to our own pools, so that the two do not compete for the cores.

    BLAS's thread count belongs to the process, and only the thread that lowered it is able to raise it
    again. So the first borrower does both, and those that overlap with it change nothing.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_lent = 0  # the count that BLAS had, while a borrower holds it to one

    @contextmanager
    def borrowed(self) -> Iterator[int]:
        """Hold BLAS to one thread, and give the number that it had. Enter and leave on the same thread."""
        limit = ExitStack()
        with self._lock:
            thread_counts = (library.num_threads for library in _blas().lib_controllers)
            n_threads = self._n_lent or min(thread_counts, default=1)
            # A count of one may be another thread's passing limit, which is not ours to put back.
            is_holder = n_threads > 1 and not self._n_lent
            if is_holder:
                limit.enter_context(_blas().limit(limits=1))
                self._n_lent = n_threads
        try:
            yield n_threads
        finally:
            if is_holder:
                with self._lock:
                    limit.close()
                    self._n_lent = 0


class _ThreadState(threading.local):
    """Whether the current thread belongs to a pool of `in_parallel`."""

    is_worker = False


blas_threads = _BlasThreads()
_this_thread = _ThreadState()


def _mark_as_worker() -> None:
    _this_thread.is_worker = True


def progress[T](items: Iterator[T] | Sequence[T], total: int, label: str | None) -> Iterator[T]:
    """Pass `total` items through, with a progress bar once the work proves long. No label, no bar."""
    if label is None:
        return iter(items)
    return iter(tqdm(items, desc=label, total=total, delay=SECONDS_BEFORE_PROGRESS_BAR, leave=False))


def in_parallel[T, R](work: Callable[[T], R], items: Sequence[T], label: str | None = None) -> Iterator[R]:
    """Yield `work(item)` for each item, in order. Calls made from inside `work` stay on their thread."""
    if len(items) <= 1 or _this_thread.is_worker:
        yield from map(work, items)
        return
    with (
        blas_threads.borrowed() as n_threads,
        ThreadPoolExecutor(n_threads, initializer=_mark_as_worker) as pool,
    ):
        yield from progress(
            _results(pool, work, items, _TASKS_AHEAD_PER_THREAD * n_threads), len(items), label
        )


def _results[T, R](pool: Executor, work: Callable[[T], R], items: Sequence[T], ahead: int) -> Iterator[R]:
    """As `pool.map`, which would start on all items, and pile up their results before a slow reader."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            if len(pending) == ahead:
                yield pending.popleft().result()
            pending.append(pool.submit(work, item))
        while pending:
            yield pending.popleft().result()
    finally:
        for task in pending:
            task.cancel()


def slices(n_rows: int, size: int) -> list[slice]:
    """Consecutive blocks of `size` rows that cover all rows; one empty block where there are none."""
    starts = range(0, max(n_rows, 1), size)
    return [slice(start, min(start + size, n_rows)) for start in starts]


def for_blocks(work: Callable[[slice], object], n_rows: int, size: int, label: str | None = None) -> None:
    """Call `work`, which stores its own results, on every block of `size` rows, in parallel."""
    for _ in in_parallel(work, slices(n_rows, size), label):
        pass


def rows_per_block(cells_per_row: int, cells: int = _BLOCK_CELLS, least: int = _LEAST_BLOCK_ROWS) -> int:
    """The number of rows that makes a block of about `cells` numbers, but no fewer than `least`."""
    return max(least, cells // max(cells_per_row, 1))
