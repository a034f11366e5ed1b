"""What an instance sets up when its first messages arrive."""

import asyncio
import threading

from bustriage.adapters.functions import clients
from bustriage.adapters.storage import table_store
from bustriage.adapters.telemetry import monitor
from bustriage.ports import SystemClock


def test_a_failure_to_set_up_export_is_logged_without_secrets(monkeypatch, caplog):
    def refuse():
        raise ValueError("Cannot use https://proxy:opensesame@proxy.example")

    monkeypatch.setenv("PYTHON_ENABLE_OPENTELEMETRY", "true")
    monkeypatch.setattr(monitor, "_has_log_exporter", lambda: False)
    monkeypatch.setattr(monitor, "configure_telemetry", refuse)
    monitor.export_logs_unless_the_app_does()
    assert "Logs are not being exported: Cannot use" in caplog.text
    assert "opensesame" not in caplog.text


def test_reads_that_begin_together_share_one_table_client(monkeypatch):
    used, both_are_importing = set(), threading.Barrier(2, timeout=10)
    loops_thread = threading.current_thread()

    def slow_import(name):
        # On the event loop, nothing else can run meanwhile.
        if threading.current_thread() is not loops_thread:
            both_are_importing.wait()
        return table_store

    async def read(store, namespace):
        used.add(store)

    async def read_together():
        store = clients._Lazy("storage.table_store", "TableStore", SystemClock().now)
        await asyncio.gather(store.read("a"), store.read("b"))

    monkeypatch.setattr(clients, "import_module", slow_import)
    monkeypatch.setattr(table_store.TableStore, "read", read)
    asyncio.run(read_together())
    assert len(used) == 1
