"""Real drivers against real PostgreSQL, MariaDB, Redis and SQLite. Categories are model-labelled."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import aiomysql
import aiosqlite
import asyncpg
import mysql.connector
import pg8000.dbapi
import psycopg
import psycopg2
import psycopg2.pool
import psycopg_pool
import pymssql
import pymysql
import pytest
import redis
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

from bustriage import classify
from tests.support import free_port, linked_package, servers, unavailable
from tests.support.expect import expect, failure

pytestmark = pytest.mark.xdist_group("databases")

PRIVATE = "Private deadlock, connection refused"
SCHEMA = [
    "CREATE TABLE jobs (id integer NOT NULL, title varchar(40), CONSTRAINT jobs_key UNIQUE (title))",
    f"INSERT INTO jobs VALUES (1, '{PRIVATE}'), (2, 'other')",
]
BAD_STATEMENTS = [
    (f"INSERT INTO jobs VALUES (3, '{PRIVATE}')", "jobs_key"),
    (f"INSERT INTO jobs VALUES (NULL, '{PRIVATE}!')", "id"),
    (f"INSERT INTO jobs VALUES ('{PRIVATE}', 'x')", "integer"),
    (f"SELECT 1 FROM '{PRIVATE}'", "syntax"),
    ("SELECT * FROM timeouts", "timeouts"),
]


def db_api(connect):
    def run(statements, **login):
        with closing(connect(**login)) as connection:
            for statement in statements:
                connection.cursor().execute(statement)

    return run


def alchemy(driver, engine=sqlalchemy.create_engine):
    def url(user, password, **place):
        return sqlalchemy.URL.create(driver, user, password, **place)

    def run_on(connection, statements):
        for statement in statements:
            connection.exec_driver_sql(statement)

    async def run_async(statements, **login):
        async with engine(url(**login), poolclass=sqlalchemy.NullPool).connect() as connection:
            await connection.run_sync(run_on, statements)

    def run(statements, **login):
        with engine(url(**login), poolclass=sqlalchemy.NullPool).connect() as connection:
            run_on(connection, statements)

    return run_async if engine is create_async_engine else run


async def with_asyncpg(statements, **login):
    connection = await asyncpg.connect(**login)
    try:
        for statement in statements:
            await connection.execute(statement)
    finally:
        await connection.close()


async def with_aiomysql(statements, database, **login):
    async with aiomysql.connect(db=database, **login) as connection, connection.cursor() as cursor:
        for statement in statements:
            await cursor.execute(statement)


def connect_psycopg(database, **login):
    return psycopg.connect(dbname=database, **login)


POSTGRES = {
    "psycopg": db_api(connect_psycopg),
    "psycopg2": db_api(psycopg2.connect),
    "pg8000": db_api(pg8000.dbapi.connect),
    "asyncpg": with_asyncpg,
    "sqlalchemy": alchemy("postgresql+psycopg2"),
    "async sqlalchemy": alchemy("postgresql+asyncpg", create_async_engine),
}
MYSQL = {
    "pymysql": db_api(pymysql.connect),
    "connector": db_api(mysql.connector.connect),
    "connector without its C extension": db_api(partial(mysql.connector.connect, use_pure=True)),
    "aiomysql": with_aiomysql,
    "sqlalchemy": alchemy("mysql+pymysql"),
}


@pytest.fixture(scope="module")
def pg():
    with servers.postgres() as port:
        login = {
            "host": "127.0.0.1",
            "port": port,
            "user": "admin",
            "password": "admin",
            "database": "postgres",
        }
        with servers.when_ready(lambda: connect_psycopg(**login)) as connection:
            for statement in [*SCHEMA, "CREATE USER guest PASSWORD 'admin'"]:
                connection.execute(statement)
        yield login


@pytest.fixture(scope="module")
def maria():
    with servers.mariadb() as port:
        login = {"host": "127.0.0.1", "port": port, "user": "root", "password": ""}
        users = ["CREATE USER guest@localhost", "GRANT INSERT ON app.* TO guest@localhost"]
        setup = ["CREATE DATABASE app", "USE app", *SCHEMA, *users]
        servers.when_ready(lambda: MYSQL["pymysql"](setup, **login), pymysql.OperationalError)
        yield {**login, "database": "app"}


@pytest.mark.parametrize("driver", POSTGRES)
def test_postgres(pg, driver):
    def run(*statements, **login):
        return lambda: POSTGRES[driver](statements, **{**pg, **login})

    for statement, kept in BAD_STATEMENTS:
        expect(run(statement), "VALIDATION", hides=["Private"], keeps=[kept])
    expect(run("SELECT * FROM jobs", user="guest"), "AUTHORIZATION")
    expect(
        run(password="hunter2"), "AUTHORIZATION", hides=["hunter2"], keeps=["password authentication failed"]
    )
    expect(run(database="deadlock"), "CONFIGURATION")
    expect(run(port=free_port()), "NETWORK")
    expect(run("SET statement_timeout = 10", "SELECT pg_sleep(5)"), "TIMEOUT")
    expect(run("BEGIN", "SET TRANSACTION READ ONLY", "DELETE FROM jobs"), "SERVICE")
    expect(run("DO $$ BEGIN RAISE 'Verklemmung entdeckt' USING ERRCODE = '40P01'; END $$"), "RESOURCE")
    assert (
        classify(failure(run("SELECT pg_terminate_backend(pg_backend_pid())", "SELECT 1"))).type
        == "Transient"
    )
    with connect_psycopg(**pg) as holder:
        holder.execute("SELECT * FROM jobs FOR UPDATE")
        expect(run("SELECT * FROM jobs FOR UPDATE NOWAIT"), "RESOURCE")


@pytest.mark.parametrize("driver", POSTGRES)
def test_postgres_out_of_connections(pg, driver):
    with ExitStack() as held:
        failure(lambda: [held.enter_context(connect_psycopg(**pg)) for _ in range(20)])
        expect(lambda: POSTGRES[driver]([], **pg), "RESOURCE")
    servers.when_ready(lambda: connect_psycopg(**pg).close())


def test_postgres_deadlock(pg):
    with (
        closing(psycopg2.connect(**pg)) as a,
        closing(psycopg2.connect(**pg)) as b,
        ThreadPoolExecutor() as pool,
    ):
        lock = "SELECT * FROM jobs WHERE id = %s FOR UPDATE"
        a.cursor().execute(lock, [1])
        b.cursor().execute(lock, [2])
        crossed = [pool.submit(c.cursor().execute, lock, [row]) for c, row in ((a, 2), (b, 1))]
        (error,) = filter(None, [future.exception() for future in crossed])
    expect(error, "RESOURCE")


def test_postgres_pools_and_a_bad_dsn(pg):
    dsn = "postgresql://{user}:{password}@{host}:{port}/{database}".format(**pg)
    with psycopg_pool.ConnectionPool(dsn, min_size=1) as pool, pool.connection():
        expect(lambda: pool.getconn(timeout=0.01), "RESOURCE")
    expect(psycopg2.pool.SimpleConnectionPool(0, 0, dsn).getconn, "RESOURCE")
    wrong = "postgresql+psycopg://app:hunter2@db.invalid/jobs"
    expect(lambda: psycopg.connect(wrong), "CONFIGURATION", hides=["hunter2"], keeps=["db.invalid"])


@pytest.mark.parametrize("driver", MYSQL)
def test_mariadb(maria, driver):
    def run(*statements, **login):
        return lambda: MYSQL[driver](statements, **{**maria, **login})

    for statement, kept in BAD_STATEMENTS:
        expect(run(statement), "VALIDATION", hides=["Private"], keeps=[kept])
    expect(run("SELECT * FROM jobs", user="guest"), "AUTHORIZATION")
    expect(run(password="hunter2"), "AUTHORIZATION", hides=["hunter2"])
    expect(run(database="deadlock"), "CONFIGURATION")
    expect(run(port=free_port()), "NETWORK")
    expect(
        run("SET max_statement_time = 0.01", "DO (SELECT 1)", "UPDATE jobs SET id = id + sleep(5)"), "TIMEOUT"
    )
    expect(run("START TRANSACTION READ ONLY", "DELETE FROM jobs"), "SERVICE")
    assert classify(failure(run("KILL connection_id()", "DO 1"))).type == "Transient"
    with pymysql.connect(**maria) as holder:
        holder.cursor().execute("SELECT * FROM jobs FOR UPDATE")
        expect(run("SET innodb_lock_wait_timeout = 0", "DELETE FROM jobs"), "RESOURCE")


def test_the_error_of_the_connectors_c_extension_is_read_by_its_number(maria):
    if not mysql.connector.HAVE_CEXT:
        unavailable("The OpenSSL that MySQL Connector's C extension needs")
    refused = failure(lambda: MYSQL["connector"](["SELECT * FROM deadlock"], **maria)).__context__
    assert type(refused).__module__ == "_mysql_connector"
    expect(refused, "VALIDATION")


def test_sqlite(tmp_path):
    async def insert_async():
        async with aiosqlite.connect(path) as database:
            await database.execute("INSERT INTO jobs VALUES (1)")

    path = tmp_path / "db"
    with (
        closing(sqlite3.connect(path, isolation_level=None)) as db,
        closing(sqlite3.connect(path, timeout=0)) as other,
    ):
        db.executescript("CREATE TABLE jobs (deadlock UNIQUE); INSERT INTO jobs VALUES (1)")
        expect(insert_async, "VALIDATION", keeps=["jobs.deadlock"])
        expect(lambda: db.execute("SELEC deadlock"), "VALIDATION")
        expect(lambda: db.execute("SELECT * FROM deadlock"), "VALIDATION")
        db.execute("BEGIN EXCLUSIVE")
        expect(lambda: other.execute("DELETE FROM jobs"), "RESOURCE")


def test_sqlalchemy(tmp_path):
    engine = sqlalchemy.create_engine(
        f"sqlite:///{tmp_path}/db", pool_size=1, max_overflow=0, pool_timeout=0.01
    )
    with engine.connect() as connection:
        expect(engine.connect, "RESOURCE")
        connection.exec_driver_sql("CREATE TABLE notes (body UNIQUE)")
        insert = sqlalchemy.text("INSERT INTO notes VALUES (:body)")
        expect(lambda: connection.execute(insert, [{"body": PRIVATE}] * 2), "VALIDATION", hides=["Private"])


@pytest.mark.parametrize(
    ("state", "number", "text", "category"),
    [
        ("40001", 1205, "Transaction (Process ID 55) was deadlocked on lock resources.", "RESOURCE"),
        ("42000", 40501, "The service is currently busy. Retry the request after 10 seconds.", "THROTTLING"),
        ("42000", 10928, "Resource ID : 1. The request limit for the database is 400.", "RESOURCE"),
        ("42000", 102, "Incorrect syntax near 'Private'.", "VALIDATION"),
        ("42000", 229, "The SELECT permission was denied on the object 'jobs'.", "AUTHORIZATION"),
        ("42000", 55555, "A number that no table has.", "UNCLASSIFIED"),
        (
            "23000",
            2627,
            "Violation of 'PK_jobs'. The duplicate key value is (1205) (SQLFetch), Private).",
            "VALIDATION",
        ),
        (
            "23000",
            547,
            'The INSERT statement conflicted with the FOREIGN KEY constraint "FK_app".',
            "VALIDATION",
        ),
        (
            "22018",
            245,
            "Conversion failed when converting the varchar value 'Private' to data type int.",
            "VALIDATION",
        ),
        ("28000", 18456, "Login failed for user 'app'.", "AUTHORIZATION"),
        ("HY000", 40613, "Database 'jobs' on server 's' is not currently available.", "SERVICE"),
    ],
)
def test_sql_server_errors_as_each_driver_shapes_them(state, number, text, category):
    """Constructed, since SQL Server does not run in the tests."""
    pyodbc = linked_package("pyodbc")
    raise_exception = linked_package("mssql_python.exceptions").raise_exception
    prefix = f"[{state}] [Microsoft][ODBC Driver 18 for SQL Server][SQL Server]"
    odbc = pyodbc.Error(state, f"{prefix}{text} ({number}) (SQLExecDirectW)")
    for error in (
        odbc,
        sqlalchemy.exc.DBAPIError.instance("SELECT 'Private'", (), odbc, pyodbc.Error),
        pymssql.OperationalError(number, text.encode()),
        lambda: raise_exception(state, text, native_error=number),
    ):
        expect(error, category, hides=["Private"])


def test_sql_server_connections():
    pyodbc, prefix = linked_package("pyodbc"), "[Microsoft][ODBC Driver 18 for SQL Server]"
    expect(
        pyodbc.OperationalError(
            "08S01", f"[08S01] {prefix}TCP Provider: Error code 0x68 (104) (SQLExecDirectW)"
        ),
        "NETWORK",
    )
    login = f"[28000] Login failed. (18456) (SQLDriverConnect); [28000] {prefix}No database (4060)"
    expect(pyodbc.InterfaceError("28000", login), "SERVICE")
    expect(lambda: pyodbc.connect("Driver={Not installed}"), "CONFIGURATION")
    expect(lambda: pymssql.connect("127.0.0.1", "u", "p", port=str(free_port())), "NETWORK")


def test_redis():
    async def get_async():
        async with redis.asyncio.Redis(host="127.0.0.1", port=port, retry=None) as client:
            await client.lpop("text")

    def connect(port, **options):
        return redis.Redis(
            "127.0.0.1", port, retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0), **options
        )

    expect(connect(free_port()).ping, "NETWORK")
    with servers.redis() as port:
        client = connect(port)
        client.set("text", "x")
        expect(get_async, "VALIDATION")
        expect(
            client.pipeline().lpush("text", "Private").execute,
            "VALIDATION",
            hides=["Private"],
            keeps=["WRONGTYPE"],
        )
        expect(lambda: connect(port, socket_timeout=0.2).blpop("empty"), "TIMEOUT")
        expect(connect(port, username="nobody", password="hunter2").ping, "AUTHORIZATION")
        pool = redis.BlockingConnectionPool(1, 0.01, host="127.0.0.1", port=port)
        pool.get_connection()
        expect(pool.get_connection, "RESOURCE")
        client.config_set("maxmemory", 1)
        expect(lambda: client.set("a", "b"), "RESOURCE")
        client.config_set("maxmemory", 0)
        client.replicaof("127.0.0.1", free_port())
        expect(lambda: client.set("a", "b"), "SERVICE")
    expect(redis.BusyLoadingError("Redis is loading the dataset in memory"), "SERVICE")
