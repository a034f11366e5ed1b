"""`configure_telemetry`: export to Application Insights, unsampled and redacted."""

import logging
import os
from functools import cache

from bustriage.adapters.settings import app_setting
from bustriage.policy.policy import ConfigurationError

_WORKER_CONFIGURES = "PYTHON_APPLICATIONINSIGHTS_ENABLE_TELEMETRY"
_WE_CONFIGURE = "PYTHON_ENABLE_OPENTELEMETRY"
# Exporting the exporter's own logs would feed on itself.
_NEVER_EXPORTED = ("azure.monitor", "opentelemetry", "urllib3.connectionpool")
_WARNINGS_ONLY = ("azure", "proxy_worker", "httpx", "httpcore", "urllib3", "msal")


@cache
def configure_telemetry() -> None:
    """Call once in `function_app.py`, before any HTTP client is made. Needs the `monitor` extra.

    It does nothing unless APPLICATIONINSIGHTS_CONNECTION_STRING and PYTHON_ENABLE_OPENTELEMETRY are set.
    """
    if _is_on(_WORKER_CONFIGURES):
        raise ConfigurationError(
            f"Remove the app setting {_WORKER_CONFIGURES}, with which the worker exports without redaction, "
            f"and set {_WE_CONFIGURE}=true"
        )
    if not (_is_on(_WE_CONFIGURE) and app_setting("APPLICATIONINSIGHTS_CONNECTION_STRING")):
        return
    try:
        from azure.monitor.opentelemetry import configure_azure_monitor
    except ModuleNotFoundError:
        raise ConfigurationError("configure_telemetry needs bustriage's monitor extra") from None
    from bustriage.adapters.scrubbing import LogScrubber, SpanScrubber

    # The default of 2,048 would drop records when an outage makes everything fail at once.
    for name in ("OTEL_BLRP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_QUEUE_SIZE"):
        os.environ.setdefault(name, "16384")
    root = logging.getLogger()
    before = set(root.handlers)
    configure_azure_monitor(
        logger_name="",
        # The default keeps five traces a second, failed or not.
        sampling_ratio=1.0,
        span_processors=[SpanScrubber()],
        log_record_processors=[LogScrubber()],
        enable_live_metrics=False,
        enable_performance_counters=False,
    )
    for handler in set(root.handlers) - before:
        handler.addFilter(_is_exported)
    # httpx logs each URL with its query, and the worker passes logs to the host's console too.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    outcomes = logging.getLogger("bustriage")
    outcomes.setLevel(outcomes.level or logging.INFO)


def _is_on(setting: str) -> bool:
    return (app_setting(setting) or "").lower() in ("true", "t", "1", "yes", "y")


def _is_exported(record: logging.LogRecord) -> bool:
    if record.name.startswith(_NEVER_EXPORTED):
        return False
    return record.levelno >= logging.WARNING or not record.name.startswith(_WARNINGS_ONLY)
