"""Running tasks on threads, with results that do not depend on how many there are."""

import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ContextDecorator, ExitStack, closing, contextmanager
from functools import cache, lru_cache
from itertools import islice, repeat
from pathlib import Path
from typing import Any, TypeVar

from modstat.errors import ModstatError, check_count

Item = TypeVar("Item")
Part = TypeVar("Part")

_chosen_threads: int | None = None
_this_thread = threading.local()


def set_threads(count: int | None) -> None:
    """Set how many threads modstat uses. Results are the same bits for any number.

    Parameters
    ----------
    count
        `None` restores the default: the environment variable ``MODSTAT_THREADS``, or else
        every core that the process may use, within a container's CPU quota.

    Examples
    --------
    >>> ms.set_threads(1)
    >>> ms.get_threads()
    1
    >>> ms.set_threads(None)
    """
    global _chosen_threads
    if count is not None:
        check_count("threads", count)
    _chosen_threads = count


def get_threads() -> int:
    """The number of threads that modstat uses. See `set_threads`."""
    if _chosen_threads:
        return _chosen_threads
    if setting := os.environ.get("MODSTAT_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ModstatError(f"MODSTAT_THREADS is {setting!r}. Set it to 1 or more, or unset it.")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota()))


def _words(*paths: Path) -> list[str]:
    try:
        return [word for path in paths for word in path.read_text().split()]
    except OSError:
        return []


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux's control groups allow: the least of any above us."""
    mount = root / "sys/fs/cgroup"
    own = {line.split(":", 2)[-1] for line in _words(root / "proc/self/cgroup")} | {"/"}
    least = math.inf
    for path in {*own, *(str(parent) for leaf in own for parent in Path(leaf).parents)}:
        group = path.lstrip("/")
        older = mount / "cpu" / group
        limit = _words(mount / group / "cpu.max") or _words(
            older / "cpu.cfs_quota_us", older / "cpu.cfs_period_us"
        )
        # No quota is "max", or -1 in version 1.
        if limit and limit[0].isdecimal():
            least = min(least, int(limit[0]) / int(limit[1]))
    return least


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: Iterable[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=False):
        library.set_num_threads(count)
        # From threadpoolctl 3.8, other threads' settings are ignored until this one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


class _BlasLimit(ContextDecorator):
    """Every thread sets the limit, which some libraries keep per thread; the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        # How many times it holds the limit: only the first costs a call to each library.
        self.this_thread = threading.local()
        self.original: list[int] = []

    def __enter__(self) -> None:
        self.this_thread.depth = getattr(self.this_thread, "depth", 0) + 1
        if self.this_thread.depth > 1:
            return
        with self.lock:
            if not self.holders:
                self.original = [library.num_threads for library in _blas_libraries()]
            _set_blas_threads(repeat(1))
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        self.this_thread.depth -= 1
        if self.this_thread.depth:
            return
        with self.lock:
            self.holders -= 1
            if not self.holders:
                _set_blas_threads(self.original)

    def reset_after_fork(self) -> None:
        self.lock = threading.Lock()
        self.holders = int(getattr(self.this_thread, "depth", 0) > 0)


# Methods also hold this around their own matrix products: a BLAS pool that has just run
# spins on the cores that the next pass needs, and its sums depend on its size. As a decorator
# it also spares each of a fit's passes setting and lifting the limit.
single_threaded_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset_after_fork)


@contextmanager
def as_worker() -> Iterator[None]:
    """Mark this thread as one of a pool, so that work it starts stays on it."""
    before = getattr(_this_thread, "is_worker", False)
    _this_thread.is_worker = True
    try:
        with single_threaded_blas:
            yield
    finally:
        _this_thread.is_worker = before


def _results(
    pool: ThreadPoolExecutor, work: Callable[[Item], Part], items: Sequence[Item], lead: int
) -> Generator[Part, None, None]:
    """`pool.map`, with at most `lead` results waiting for an earlier one.

    The calling thread takes tasks too. If it only waited, two threads would be slower than one on
    jobs of a few milliseconds.
    """
    submitted = ((item, pool.submit(work, item)) for item in items)
    waiting = deque(islice(submitted, lead))
    try:
        while waiting:
            free = (place for place, (_, future) in enumerate(waiting) if future.cancel())
            if waiting[0][1].done() or (place := next(free, None)) is None:
                waiting.extend(islice(submitted, 1))
                yield waiting.popleft()[1].result()
                continue
            item, own = waiting[place][0], Future[Part]()
            waiting[place] = item, own
            try:
                own.set_result(work(item))
            except Exception as error:  # An earlier item's error comes first.
                own.set_exception(error)
    finally:
        wait([future for _, future in waiting if not future.cancel()])


@lru_cache(maxsize=2)
def _pool(helpers: int) -> ThreadPoolExecutor:
    """Kept between calls: a new thread takes milliseconds to reach another core."""
    return ThreadPoolExecutor(helpers, thread_name_prefix="modstat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_in_order(
    task: Callable[[Item], Part],
    items: Sequence[Item],
    consume: Callable[[Item, Part], None],
    *,
    label: str = "modstat",
    max_threads: int | None = None,
) -> None:
    """Run `task` on each item in threads, and give `consume` the results one by one, in order.

    Ctrl-C takes effect after the tasks in hand.
    """
    nested = getattr(_this_thread, "is_worker", False)
    threads = 1 if nested else min(get_threads(), max_threads or get_threads())

    def work(item: Item) -> Part:
        with as_worker():
            return task(item)

    with progress(len(items), label) as report, single_threaded_blas, ExitStack() as stack:
        if min(threads, len(items)) <= 1:
            stack.enter_context(as_worker())
            parts: Iterator[Part] = map(task, items)
        else:
            results = _results(_pool(threads - 1), work, items, lead=4 * threads)
            parts = stack.enter_context(closing(results))
        for done, (item, part) in enumerate(zip(items, parts, strict=True), 1):
            consume(item, part)
            if not nested:
                report(done)


# A progress bar that appears only on long work, and only where someone is watching.


QUIET_SECONDS = 2.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of steps done so far."""
    begun = time.monotonic()
    bar: Any = None

    def report(done: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif done < total and time.monotonic() - begun > QUIET_SECONDS and _is_watched():
            from tqdm import tqdm

            bar = tqdm(total=total, initial=done, desc=label, leave=False)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()
