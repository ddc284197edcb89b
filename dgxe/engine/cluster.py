"""Running a graph on a `distributed` cluster."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, as_completed

from dgxe.engine.graph import Preflight, build_graph
from dgxe.errors import DgxeError
from dgxe.io.storage import redact

_CONNECT_SECONDS = 10
_RESUME = "Finished blocks in the output are kept: run the same command again to continue."


@contextmanager
def connect(scheduler: Any) -> Iterator[Client]:
    """The user's own Client stays open; one that is made here is closed again."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    # In two steps, so that a client that got only halfway is closed too; it would delay our exit by 20 s.
    client = Client.__new__(Client)
    try:
        Client.__init__(client, scheduler, set_as_default=False, timeout=_CONNECT_SECONDS)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        with suppress(AttributeError):
            client.close()
        raise DgxeError(
            redact(f"Cannot connect to the Dask scheduler {scheduler} ({error}). ")
            + "Check its address, such as tcp://127.0.0.1:8786, that it has this client's version of Dask, "
            "and for tls:// the certificates."
        ) from None
    try:
        yield client
    finally:
        client.close()


def survey(client: Client) -> list[tuple[int, int]]:
    """Threads and bytes of each worker. Refuses a cluster whose software differs from ours."""

    # Nested, so that it is sent as code and also runs where dgxe is absent.
    def describe(dask_worker: Any = None) -> tuple[dict[str, str], tuple[int, int]]:
        from importlib import import_module
        from importlib.util import find_spec

        names = ("dgxe", "distributed")
        versions = {name: import_module(name).__version__ if find_spec(name) else "none" for name in names}
        if not hasattr(dask_worker, "memory_manager"):  # the client or the scheduler
            return versions, (0, 0)
        return versions, (dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit or 0)

    workers = client.run(describe, on_error="ignore")  # one that is dying need not answer
    ours, _ = describe()
    places = {"The scheduler": client.run_on_scheduler(describe)}
    places |= {f"Worker {address}": answer for address, answer in workers.items()}
    for place, (versions, _) in places.items():
        for name, version in versions.items():
            if version != ours[name]:
                found = f"no {name}" if version == "none" else f"{name} version {version}"
                raise DgxeError(
                    f"{place} has {found} and this client has version {ours[name]}. "
                    "Install the same version on the client, the scheduler and every worker."
                )
    return [resources for _, resources in workers.values()]


def run(
    client: Client,
    function: Callable[..., Any],
    arguments: Sequence[tuple],
    preflight: Preflight,
    advance: Callable[[], Any],
) -> list:
    if not client.nthreads():
        logging.getLogger("dgxe").warning("The cluster has no workers yet; waiting for them.")
    results: dict[int, Any] = {}
    while missing := [number for number in range(len(arguments)) if number not in results]:
        graph, keys = build_graph(function, [arguments[number] for number in missing], preflight)
        try:
            for position, result in _completions(client, graph, keys):
                results[missing[position]] = result
                advance()
        except KilledWorker:
            # Dask gives up on a task after a few deaths, which pre-emption alone can cause. We give up only
            # when nothing at all was finished in between.
            if not any(number in results for number in missing):
                raise DgxeError(
                    "Several workers in turn died on the same block, most likely for lack of memory. "
                    f"Give them more memory for each thread. {_RESUME}"
                ) from None
        except (CancelledError, OSError) as error:
            raise DgxeError(f"The connection to the Dask scheduler was lost. {_RESUME}") from error
    return [results[number] for number in range(len(arguments))]


def _completions(client: Client, graph: dict, keys: list) -> Iterator[tuple[int, Any]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the null model is there on purpose
        futures = client.get(graph, keys, sync=False)
    try:
        for batch in as_completed(futures, loop=client.loop).batches():
            finished = [future for future in batch if future.status == "finished"]
            for future, result in zip(finished, client.gather(finished), strict=True):
                future.release()  # or the loss of its worker would have it computed again
                yield future.key[1], result
            for future in set(batch).difference(finished):
                yield future.key[1], future.result()
    finally:
        for future in futures:  # the scheduler drops what nobody waits for
            future.release()
