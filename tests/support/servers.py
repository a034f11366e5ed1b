"""Starts real servers on loopback, each in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tests.support import NODE_MODULES, free_port, program

# Database servers refuse to run as root.
UNPRIVILEGED = {"user": "nobody"} if os.geteuid() == 0 else {}


def when_ready(call, errors=Exception):
    return retry(
        retry=retry_if_exception_type(errors), stop=stop_after_delay(60), wait=wait_fixed(0.1), reraise=True
    )(call)()


@contextmanager
def running(command, port, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as server:
        try:
            when_ready(lambda: socket.create_connection(("127.0.0.1", port)).close())
            yield port
        finally:
            server.terminate()


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as folder:
        if UNPRIVILEGED:
            shutil.chown(folder, **UNPRIVILEGED)
        yield Path(folder)


@contextmanager
def postgres(connections=12, *, durable=False):
    """Its superuser is `admin`, with the password `admin`."""
    tools = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).parent
    with _folder() as folder:
        (folder / "password").write_text("admin")
        setup = [
            tools / "initdb",
            "data",
            "-U",
            "admin",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "--no-sync",
            "--no-locale",
            "-EUTF8",
        ]
        subprocess.run(setup, cwd=folder, check=True, capture_output=True, **UNPRIVILEGED)
        port = free_port()
        options = f"-D data -h 127.0.0.1 -p {port} -k {folder} -N {connections}"
        options += "" if durable else " -c fsync=off -c deadlock_timeout=20ms"
        with running([tools / "postgres", *options.split()], port, cwd=folder, **UNPRIVILEGED):
            try:
                yield port
            finally:
                subprocess.run(
                    [tools / "pg_ctl", "stop", "-D", "data", "-m", "immediate"], cwd=folder, **UNPRIVILEGED
                )


@contextmanager
def mariadb():
    """Its superuser is `root`, with no password."""
    install, server = program("mariadb-install-db"), program("mariadbd", "/usr/sbin")
    with _folder() as folder:
        shared = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        setup = [install, *shared, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(setup, cwd=folder, check=True, capture_output=True, **UNPRIVILEGED)
        port = free_port()
        options = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        with running([server, *shared, *options], port, cwd=folder, **UNPRIVILEGED):
            yield port


@contextmanager
def redis():
    server, port = program("redis-server"), free_port()
    with (
        _folder() as folder,
        running([server, "--bind", "127.0.0.1", "--port", port, "--save", ""], port, cwd=folder),
    ):
        yield port


@contextmanager
def azurite(service):
    """Yields a connection string for `blob` or `table`."""
    server, port = program(f"azurite-{service}", NODE_MODULES / ".bin"), free_port()
    flags = "--disableTelemetry --skipApiVersionCheck --inMemoryPersistence --silent"
    command = [server, f"--{service}Host", "127.0.0.1", f"--{service}Port", port, *flags.split()]
    with running(command, port, env={**os.environ, "AZURITE_ACCOUNTS": "local:bG9jYWw="}):
        account = "DefaultEndpointsProtocol=http;AccountName=local;AccountKey=bG9jYWw="
        yield f"{account};{service.title()}Endpoint=http://127.0.0.1:{port}/local"
