import logging

log = logging.getLogger(__name__)


def report_delay(seconds: float) -> None:
    log.warn("accounts took %.1f s", seconds)
