"""Thread limits, and thread and process pools."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

_lock = threading.Lock()
_blas_limit = ExitStack()
_active_count = 0


def get_default_thread_count() -> int:
    """Return OMP_NUM_THREADS if it is set, else the number of cores available to the process."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return (int(setting) if setting.isdecimal() else 0) or os.process_cpu_count() or 1


@cache
def _find_blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. Auricle's matrices are too small to benefit from more.

    The limit is process-wide, so it is reference-counted and restored when the last thread exits the block.
    """
    global _active_count
    with _lock:
        if not _active_count:
            for library in _find_blas_libraries():  # threadpoolctl's `limit` is too slow for each frame.
                _blas_limit.callback(library.set_num_threads, library.get_num_threads())
                library.set_num_threads(1)
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _blas_limit.close()


def map_parallel[Item, Result](
    function: Callable[[Item, int], Result],
    items: Sequence[Item],
    thread_count: int,
    cancel: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Map `function` over `items` on a thread pool.

    Args:
        function: Called with an item and the number of threads that the call may use.
        items: At least one item.
        thread_count: Total number of threads.
        cancel: Called when iteration ends, to interrupt calls that are still running.

    Yields:
        The results, in the order of `items`.
    """
    from concurrent.futures import ThreadPoolExecutor

    yield function(items[0], thread_count)  # The first item runs alone and fills the shared caches.
    threads_per_item = thread_count // max(min(thread_count, len(items) - 1), 1)
    with ThreadPoolExecutor(thread_count) as pool:
        try:
            yield from pool.map(
                lambda item: function(item, threads_per_item), items[1:], buffersize=thread_count
            )
        finally:
            cancel()


def create_process_pool(
    worker_count: int, initializer: Callable[[], None] | None = None
) -> ProcessPoolExecutor:
    """Return a pool of spawned workers that exit when this process does, even if it is killed.

    Args:
        worker_count: Maximum number of processes.
        initializer: Called once in each worker.
    """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(worker_count, get_context("spawn"), _initialize_worker, (initializer,))


def _initialize_worker(initializer: Callable[[], None] | None) -> None:
    from multiprocessing import parent_process

    def exit_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    if initializer:
        initializer()
