"""Running a graph on a `distributed` cluster."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, as_completed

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
    try:
        client = Client(scheduler, set_as_default=False, timeout=_CONNECT_SECONDS)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise DgxeError(
            redact(f"Cannot connect to the Dask scheduler {scheduler} ({error}). ")
            + "Check its address, such as tcp://127.0.0.1:8786, and for tls:// the certificates."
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


def run(client: Client, graph: dict, keys: list, advance: Callable[[], Any]) -> list:
    if not client.nthreads():
        logging.getLogger("dgxe").warning("The cluster has no workers yet; waiting for them.")
    with warnings.catch_warnings():
        # The null model is in the graph on purpose; see `Shared`.
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = client.get(graph, keys, sync=False)
    results = {}
    try:
        for batch in as_completed(futures, loop=client.loop).batches():
            for future, result in zip(batch, client.gather(batch), strict=True):
                results[future.key] = result
                future.release()  # or the loss of its worker would have it computed again
                advance()
    except KilledWorker:
        raise DgxeError(
            "Several workers in turn died on one block, most likely for lack of memory. "
            f"Give them more memory for each thread. {_RESUME}"
        ) from None
    except (CancelledError, OSError) as error:
        raise DgxeError(f"The connection to the Dask scheduler was lost. {_RESUME}") from error
    finally:
        if client.status == "running" and len(results) < len(keys):
            with suppress(OSError):
                client.cancel([future for future in futures if future.key not in results])
    return [results[key] for key in keys]
