"""Each test runs on SQLite, PostgreSQL and MariaDB, with a sync and with an async engine."""

import pytest
import sqlalchemy as sa

from tests.sql.ledger import Ledger
from tests.support import servers


@pytest.fixture(scope="session")
def postgresql():
    with servers.postgres(connections=60) as port:
        yield f"://admin:admin@127.0.0.1:{port}/postgres", "postgresql+psycopg", "postgresql+asyncpg"


@pytest.fixture(scope="session")
def mariadb():
    with servers.mariadb() as port:
        engine = sa.create_engine(f"mysql+pymysql://root@127.0.0.1:{port}", poolclass=sa.NullPool)
        with servers.when_ready(engine.connect) as db:
            db.exec_driver_sql("CREATE DATABASE app")
        yield f"://root@127.0.0.1:{port}/app", "mysql+pymysql", "mysql+aiomysql"


@pytest.fixture
def sqlite(tmp_path):
    return f":///{tmp_path}/ledger.db", "sqlite", "sqlite+aiosqlite"


@pytest.fixture(
    params=[f"{db} {mode}" for db in ("sqlite", "postgresql", "mariadb") for mode in ("sync", "async")]
)
def ledger(request):
    name, mode = request.param.split()
    address, sync_driver, async_driver = request.getfixturevalue(name)
    url = (async_driver if mode == "async" else sync_driver) + address
    ledger = Ledger(url, sync_driver + address)
    servers.when_ready(ledger.create_tables)
    yield ledger
    ledger.close()
