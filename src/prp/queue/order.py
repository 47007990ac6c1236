"""The order in which queued tasks run. `prp run` follows it, and `prp status` dates by it.

Certs come first. Then the work files take turns with one task each, so that a file which is always
refilled cannot starve the others. With several workers, each file gets one before any gets two.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import Generic, TypeVar

T = TypeVar("T")
File = TypeVar("File", bound=Hashable)


class Order(Generic[T]):
    """The file after `last_turn` is next. With no last turn, a file whose task has begun is."""

    def __init__(
        self,
        by_file: Mapping[File, list[T]],
        *,
        goes_first: Callable[[T], bool],
        has_begun: Callable[[T], bool],
        last_turn: File | None = None,
    ) -> None:
        self._first = [task for tasks in by_file.values() for task in tasks if goes_first(task)]
        files = [[task for task in tasks if not goes_first(task)] for tasks in by_file.values()]
        if last_turn is not None and last_turn in by_file:
            turn = list(by_file).index(last_turn) + 1
        else:
            turn = next((n for n, tasks in enumerate(files) if tasks and has_begun(tasks[0])), 0)
        self._files = files[turn:] + files[:turn]

    def for_the_next_turn(self) -> Iterator[T]:
        """Give the next task, and then those to try in its place. Its file keeps the turn."""
        return chain(self._first, *self._files)

    def to_the_end(self) -> Iterator[T]:
        """Give the task of each turn, if every one runs."""
        yield from self._first
        for one_round in zip_longest(*self._files):
            yield from (task for task in one_round if task is not None)


def least_served_first(
    tasks: Iterable[T], file_of: Callable[[T], File], workers_on: Callable[[File], int]
) -> Iterator[T]:
    """Keep the order, except that a file with fewer workers comes first.

    `workers_on` is asked anew for each task, since the caller may have started the one before.
    """
    left: dict[File, deque[T]] = defaultdict(deque)
    for task in tasks:
        left[file_of(task)].append(task)
    while left:
        file = min(left, key=workers_on)
        yield left[file].popleft()
        if not left[file]:
            del left[file]
