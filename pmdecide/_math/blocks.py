"""Work in blocks of rows, on as many threads as the process allows BLAS."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

SECONDS_BEFORE_PROGRESS_BAR = 2.0


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasThreads:
    """BLAS's thread count is global, so only the last of overlapping borrowers may restore it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._borrowers = 0
        self._count = 1
        self._limit = ExitStack()

    @contextmanager
    def borrowed(self) -> Iterator[int]:
        """Hold BLAS to one thread, and give the number that it had."""
        with self._lock:
            if self._borrowers == 0:
                self._count = min((library.num_threads for library in _blas().lib_controllers), default=1)
                self._limit.enter_context(_blas().limit(limits=1))
            self._borrowers += 1
        try:
            yield self._count
        finally:
            with self._lock:
                self._borrowers -= 1
                if self._borrowers == 0:
                    self._limit.close()


blas_threads = _BlasThreads()
_worker = threading.local()


def progress[T](items: Iterator[T] | Sequence[T], total: int, label: str | None) -> Iterator[T]:
    """Pass `items` through, with a progress bar once the work proves long. No label, no bar."""
    if label is None:
        return iter(items)
    return iter(tqdm(items, desc=label, total=total, delay=SECONDS_BEFORE_PROGRESS_BAR, leave=False))


def in_parallel[T, R](work: Callable[[T], R], items: Sequence[T], label: str | None = None) -> Iterator[R]:
    """Yield `work(item)` in order. Calls made from inside `work` stay on their thread."""
    if len(items) <= 1 or getattr(_worker, "busy", False):
        yield from map(work, items)
        return
    with (
        blas_threads.borrowed() as threads,
        ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True)) as pool,
    ):
        yield from progress(pool.map(work, items), len(items), label)


def slices(n_rows: int, size: int) -> list[slice]:
    """Consecutive blocks that cover the rows; one empty block where there are none."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, max(n_rows, 1), size)]


def for_blocks(work: Callable[[slice], object], n_rows: int, size: int, label: str | None = None) -> None:
    """Call `work`, which stores its own results, on every block of rows."""
    for _ in in_parallel(work, slices(n_rows, size), label):
        pass


def rows_per_block(cells_per_row: int, cells: int = 2**17, least: int = 512) -> int:
    """Enough rows to hide Python's overhead, and few enough to stay in the cache."""
    return max(least, cells // max(cells_per_row, 1))
