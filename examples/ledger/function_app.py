"""A ledger that books each transfer once and announces it once, however often it is delivered."""

import os

import azure.functions as func
from pydantic import BaseModel, PositiveInt
from sqlalchemy import create_engine, select
from sqlalchemy import func as sql
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from bustriage import Category, Context, MessageProcessingError, Triage
from bustriage.sql import Inbox

CREDIT_LIMIT = 100_000


class Transfer(BaseModel):
    ref: str
    payer: str
    payee: str
    cents: PositiveInt


class Base(DeclarativeBase):
    pass


class Entry(Base):
    __tablename__ = "entries"
    id: Mapped[int] = mapped_column(primary_key=True)
    account: Mapped[str] = mapped_column(index=True)
    cents: Mapped[int]


engine = create_engine(os.environ.get("LEDGER_URL", "sqlite:///ledger.db"))
inbox = Inbox(engine)
# A real service makes its tables in a migration, so that it can start while its database is down.
for metadata in (Base.metadata, inbox.metadata):
    metadata.create_all(engine)

app = func.FunctionApp()
triage = Triage(app)


def balance(db: Session, account: str) -> int:
    return db.scalar(select(sql.sum(Entry.cents)).where(Entry.account == account)) or 0


@triage.queue("transfers", inbox=inbox, key=lambda transfer: transfer.ref)
def book(transfer: Transfer, db: Session, ctx: Context) -> None:
    db.add(Entry(account=transfer.payer, cents=-transfer.cents))
    db.add(Entry(account=transfer.payee, cents=transfer.cents))
    ctx.send("booked", transfer)
    if balance(db, transfer.payer) < -CREDIT_LIMIT:
        raise MessageProcessingError(Category.PERMANENT_BUSINESS_RULE, "Over the credit limit")
