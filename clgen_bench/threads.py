"""How many threads torch gets on a CPU, and how they wait. Neither follows the load, which would change results."""

import os
from contextlib import AbstractContextManager
from typing import Any

_SPINS = "300"


def shorten_spinning() -> None:
    """Before torch is imported, since OpenMP reads this once.

    By default a thread that waits for another spins for milliseconds. On a busy machine it then takes the very core
    that the other one needs.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For NumPy's linear algebra, whose threads never stop spinning: on a busy machine it takes many times as long."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def fit_threads() -> int:
    """Gives torch no more threads than a container's limit, which it does not see, and returns their number."""
    import torch
    from joblib import cpu_count

    if not os.environ.get("OMP_NUM_THREADS") and (cores := cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(cores)
    return torch.get_num_threads()
