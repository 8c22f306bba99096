"""What methods share while they are measured: processes, a clock, fitted parts, and pictures already described."""

import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numpy as np

from ndr_core.errors import NdrError
from ndr_core.model import Model
from ndr_core.pool import Pool
from ndr_core.training.trainer import LEAST_PHOTOS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Part = TypeVar("_Part")

SHIPPED = Path(__file__).with_name("fitted")
# The paper's vocabulary sizes, both of which are shipped. It compares methods at the first.
WORDS = (20_000, 2000)


class Lab(ExitStack):
    """A context manager. With `training` photos, the papers' parts are fitted on those instead of loaded."""

    def __init__(
        self, pool: Pool, model: Model, *, words: int = WORDS[0], training: Sequence[Path] | None = None
    ) -> None:
        super().__init__()
        if training is None and words not in WORDS:
            sizes = " and ".join(f"{size:,}" for size in WORDS)
            raise NdrError(f"ndr comes with vocabularies of {sizes} words: for another size, give photos with --train.")
        if training is not None and len(training) < LEAST_PHOTOS:
            raise NdrError(f"Fitting needs {LEAST_PHOTOS} photos, not {len(training)}: give more, at best thousands.")
        self.pool, self.model, self.words, self.training = pool, model, words, training or ()
        self.parts: dict[str, Any] = {}
        self._charged = 0.0
        self._spool = self.enter_context((pool.folder / "descriptions").open("w+b"))
        self._places: dict[tuple[str, Path], tuple[int, float]] = {}  # Each description's offset, and its seconds.

    def clock(self) -> float:
        """CPU seconds in all processes, as if nothing had been remembered."""
        return time.process_time() + self._charged

    def map(self, stage: str, task: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
        return (result for result, _ in self._timed(stage, task, items))

    def described(self, name: str, describe: Callable[[Path], _Result], paths: Sequence[Path]) -> Iterator[_Result]:
        """A picture is described once under each name. The result waits on disk, and costs its time at each use."""
        new = [path for path in dict.fromkeys(paths) if (name, path) not in self._places]
        for path, (result, seconds) in zip(new, self._timed(f"Describing by {name}", describe, new), strict=True):
            self._places[name, path] = self._spool.seek(0, os.SEEK_END), seconds
            self._charged -= seconds
            pickle.dump(result, self._spool)
        for path in paths:
            offset, seconds = self._places[name, path]
            self._charged += seconds
            self._spool.seek(offset)
            yield pickle.load(self._spool)

    def part(self, name: str, kind: type[_Part], fit: Callable[[], _Part]) -> _Part:
        """A dataclass of arrays: the one shipped under this name, or what `fit` makes of the training photos."""
        if name not in self.parts:
            self.parts[name] = fit() if self.training else _shipped(name, kind)
        return cast("_Part", self.parts[name])

    def save_parts(self, folder: Path) -> None:
        for name, part in self.parts.items():
            np.savez_compressed(folder / name, **{field.name: getattr(part, field.name) for field in fields(part)})

    def _timed(
        self, stage: str, task: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> Iterator[tuple[_Result, float]]:
        started = time.process_time()
        for result, seconds in self.pool.map(_Stopwatch(task), items, stage) if items else ():
            self._charged += seconds - (time.process_time() - started)  # The task's own time, in place of ours.
            yield result, seconds
            started = time.process_time()


class _Stopwatch(Generic[_Item, _Result]):
    """Times a task. Its first item in each process is done twice, so that loading the kernels does not count."""

    def __init__(self, task: Callable[[_Item], _Result]) -> None:
        self.task, self.warm = task, False

    def __call__(self, item: _Item) -> tuple[_Result, float]:
        if not self.warm:
            self.warm = True
            self.task(item)
        start = time.process_time()
        return self.task(item), time.process_time() - start


def _shipped(name: str, kind: type[_Part]) -> _Part:
    with np.load(SHIPPED / f"{name}.npz") as arrays:
        return kind(**arrays)
