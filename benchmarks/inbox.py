"""What an inbox costs on PostgreSQL, under Microsoft's worker runtime, as its table grows."""

import asyncio
from pathlib import Path
from statistics import median

import sqlalchemy as sa

from benchmarks.overhead import seconds_for
from bustriage.ports import SystemClock
from bustriage.sandbox.broker import Broker
from bustriage.sql import Inbox
from tests.support import servers
from tests.support.worker import running_worker, settlement_service

ROUNDS, MESSAGES = 15, 160
SIZES = {"small": 1000, "large": 1_000_000}
FILL = """insert into {}.bustriage_inbox select md5(n::text), 1, md5(''), 1, true, 0, null,
    now() + interval '1 day' + n * interval '0.1 second' from generate_series(1, {}) n"""


def create_tables(url: str, sizes: dict[str, int]) -> None:
    engine = sa.create_engine(url)
    with servers.when_ready(engine.connect) as db:
        db.exec_driver_sql("create table orders (id bigint primary key, word text)")
        for schema, rows in sizes.items():
            db.exec_driver_sql(f"create schema {schema}")
            Inbox(engine, schema=schema).metadata.create_all(db)
            db.exec_driver_sql(FILL.format(schema, rows))
        db.exec_driver_sql("analyze")
        db.commit()


async def compare(url: str) -> None:
    broker, app = Broker(SystemClock().now), Path(__file__).with_name("database_app")
    async with settlement_service(broker) as service, running_worker(app, service, DATABASE=url) as worker:
        for mode in ("sync", "async"):
            names = [f"{mode}_{kind}" for kind in ("plain", *SIZES)]
            for name in names:
                broker.add_queue(name)
            rounds = [
                [await seconds_for(worker, broker, n, MESSAGES) for n in names] for _ in range(ROUNDS + 1)
            ]
            rate = median(plain / small for plain, small, _ in rounds[1:])
            growth = median(small / large for _, small, large in rounds[1:])
            print(f"{mode}: {rate:.2f}x the rate without an inbox; {growth:.2f}x that with a million rows")


def main() -> None:
    with servers.postgres(connections=100, durable=True) as port:
        url = f"postgresql+psycopg://admin:admin@127.0.0.1:{port}/postgres"
        create_tables(url, SIZES)
        asyncio.run(compare(url))


if __name__ == "__main__":
    main()
