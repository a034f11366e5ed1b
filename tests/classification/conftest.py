import importlib
import socket
import sys
from itertools import count

import pytest

from tests.classification.written_handlers import HEADER

NUMBERS = count()


@pytest.fixture
def no_dns(monkeypatch):
    def fail(*arguments, **options):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", fail)


@pytest.fixture
def handler_from(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def load(source):
        # The file's name is part of a fingerprint, so each version gets a folder.
        (folder := tmp_path / f"version{next(NUMBERS)}").mkdir()
        (folder / "orders.py").write_text(HEADER + source)
        importlib.invalidate_caches()
        return importlib.import_module(f"{folder.name}.orders").handle

    before = set(sys.modules)
    yield load
    for name in set(sys.modules) - before:
        if name.startswith("version"):
            del sys.modules[name]
