import time
from collections.abc import Callable


def time_billing(job: Callable[[], None]) -> float:
    started = time.time()
    job()
    return time.time() - started
