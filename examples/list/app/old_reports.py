import logging

log = logging.getLogger(__name__)


def report_delay(seconds: float) -> None:
    log.warn("old reports took %.1f s", seconds)
