"""The one graph that runs on threads and on a cluster: a task per block, and keys for what they share."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

import dgxe
from dgxe.errors import DgxeError
from dgxe.io.storage import with_retries


class Deferred:
    """An argument that is computed once, on a worker, and freed when no task needs it.

    Tasks share it by being given the same object. It may lie inside tuples and lists.
    """

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function, self.args = function, args


class Shared(Deferred):
    """An argument that is sent to each worker once, not with each task.

    It is a task and not scattered data, so that the scheduler can restore it when every worker is lost.
    """

    def __init__(self, value: Any) -> None:
        super().__init__(_Box(value).open)


@dataclass(frozen=True, eq=False, repr=False)
class _Box:
    """Hides a value's size from Dask, which would crowd tasks onto the worker that has it, or spill it."""

    value: Any

    def open(self) -> Any:
        return self.value


@dataclass(frozen=True)
class _Slot:
    """Stands for the task's dependency with this number."""

    number: int


_prepared_runs: set[str] = set()


@dataclass(frozen=True, eq=False, repr=False)
class _Task:
    """Carries its own arguments, so that Dask never mistakes one for a key or a task."""

    function: Callable[..., Any]
    args: tuple
    run: str
    version: str
    boxed: bool

    def __call__(self, preflight: _Box, *dependencies: _Box) -> Any:
        if self.run not in _prepared_runs:  # here, so that it also reaches workers that join late
            self._prepare_process(preflight.value)
        args = _replace(self.args, _Slot, lambda slot: dependencies[slot.number].value)
        result = with_retries(self.function, *args)
        return _Box(result) if self.boxed else result

    def _prepare_process(self, preflight: Callable[[], None] | None) -> None:
        if dgxe.__version__ != self.version:
            raise DgxeError(
                f"A worker has dgxe version {dgxe.__version__} and this client has {self.version}. "
                "Install the same version everywhere."
            )
        if preflight:
            with_retries(preflight)
        threadpool_limits(1)  # Dask's threads fill the cores; BLAS threads would only fight them
        _prepared_runs.add(self.run)


def build_graph(
    function: Callable[..., Any], arguments: Sequence[tuple], preflight: Callable[[], None] | None
) -> tuple[dict[Any, tuple], list[tuple[str, int]]]:
    """The graph, and the key of each call's result."""
    run = uuid.uuid4().hex
    preflight_key = f"preflight-{run}"
    graph: dict[Any, tuple] = {preflight_key: (_Box(_Box(preflight)).open,)}
    shared_keys: dict[Deferred, tuple[str, int]] = {}

    def task(function: Callable[..., Any], args: tuple, boxed: bool) -> tuple:
        args, needs = separate(args)
        for need in needs:
            if need not in shared_keys:
                shared_keys[need] = key = (f"shared-{run}", len(shared_keys))
                graph[key] = task(need.function, need.args, boxed=True)
        call = _Task(function, args, run, dgxe.__version__, boxed)
        return (call, preflight_key, *(shared_keys[need] for need in needs))

    keys = [(f"block-{run}", number) for number in range(len(arguments))]
    for key, args in zip(keys, arguments, strict=True):
        graph[key] = task(function, tuple(args), boxed=False)
    return graph, keys


def separate(args: tuple) -> tuple[tuple, list[Deferred]]:
    """A task's own arguments, with slots in place of the shared ones, and those shared ones."""
    slots: dict[Deferred, _Slot] = {}
    return _replace(args, Deferred, lambda need: slots.setdefault(need, _Slot(len(slots)))), list(slots)


def _replace(value: Any, kind: type, replacement: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return replacement(value)
    if not isinstance(value, tuple | list):
        return value
    items = [_replace(item, kind, replacement) for item in value]
    return getattr(value, "_make", type(value))(items)  # named tuples have `_make`
