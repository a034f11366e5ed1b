"""`configure_telemetry`: export to Application Insights, unsampled and redacted."""

import logging
import os
import sys
from functools import cache

from bustriage.adapters.settings.app_settings import app_setting
from bustriage.adapters.settings.host_json import HostJson, app_directory
from bustriage.adapters.telemetry.worker_tracing import APP_EXPORTS, is_on, prepare_worker_tracing
from bustriage.policy.policy import ConfigurationError
from bustriage.redaction.redact import redact

_WORKER_CONFIGURES = "PYTHON_APPLICATIONINSIGHTS_ENABLE_TELEMETRY"
# Exporting the exporter's own logs would feed on itself.
_NEVER_EXPORTED = ("azure.monitor", "opentelemetry", "urllib3.connectionpool")
_WARNINGS_ONLY = ("azure", "proxy_worker", "httpx", "httpcore", "urllib3", "msal")


@cache
def configure_telemetry() -> None:
    """Call once in `function_app.py`, before any HTTP client is made. Needs the `monitor` extra.

    It does nothing unless APPLICATIONINSIGHTS_CONNECTION_STRING and PYTHON_ENABLE_OPENTELEMETRY are set.
    """
    if is_on(_WORKER_CONFIGURES):
        raise ConfigurationError(
            f"Remove the app setting {_WORKER_CONFIGURES}, with which the worker exports without redaction, "
            f"and set {APP_EXPORTS}=true"
        )
    if not (is_on(APP_EXPORTS) and app_setting("APPLICATIONINSIGHTS_CONNECTION_STRING")):
        return
    prepare_worker_tracing()
    _refuse_a_second_exporter()
    try:
        from azure.monitor.opentelemetry import configure_azure_monitor
    except ModuleNotFoundError:
        raise ConfigurationError("configure_telemetry needs bustriage's monitor extra") from None
    from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource

    from bustriage.adapters.telemetry.scrubbing import LogScrubber, SpanScrubber

    # The default of 2,048 would drop records when an outage makes everything fail at once.
    for name in ("OTEL_BLRP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_QUEUE_SIZE"):
        os.environ.setdefault(name, "16384")
    # The alerts find the app's records by this name.
    role = OTELResourceDetector().detect().attributes.get(SERVICE_NAME) or app_setting("WEBSITE_SITE_NAME")
    root = logging.getLogger()
    before = set(root.handlers)
    configure_azure_monitor(
        logger_name="",
        resource=Resource({SERVICE_NAME: role} if role else {}),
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


def export_logs_unless_the_app_does() -> None:
    """Call once the app is imported. The setting makes the host stop exporting the app's logs."""
    if not is_on(APP_EXPORTS) or _has_log_exporter():
        return
    try:
        configure_telemetry()
    except Exception as error:  # A message must not fail for want of telemetry.
        logging.getLogger("bustriage").error("Logs are not being exported: %s", redact(str(error)))


def _has_log_exporter() -> bool:
    if not (sdk := sys.modules.get("opentelemetry.sdk._logs")):
        return False
    from opentelemetry._logs import get_logger_provider

    return isinstance(get_logger_provider(), sdk.LoggerProvider)


def _refuse_a_second_exporter() -> None:
    if _has_log_exporter():
        raise ConfigurationError(
            "OpenTelemetry was set up before configure_telemetry(), so logs would be exported twice, "
            "once without redaction. Remove the other set-up, such as a call to configure_azure_monitor()"
        )
    directory = app_directory(__file__)
    mode = HostJson(directory).get("telemetryMode") or ""
    if (directory / "host.json").is_file() and mode.lower() != "opentelemetry":
        raise ConfigurationError(
            f'{APP_EXPORTS} needs "telemetryMode": "OpenTelemetry" in host.json, '
            "or the host exports every log record a second time"
        )


def _is_exported(record: logging.LogRecord) -> bool:
    if record.name.startswith(_NEVER_EXPORTED):
        return False
    return record.levelno >= logging.WARNING or not record.name.startswith(_WARNINGS_ONLY)
