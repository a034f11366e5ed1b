"""A shop's back end: charge for an order, ship it, and refund it if it cannot be shipped."""

import logging
import os
from collections import Counter
from collections.abc import AsyncIterator

import azure.functions as func
import httpx

import services
from bustriage import Batch, Category, Classification, Context, MessageProcessingError, Triage
from models import Notification, OrderCancelled, OrderPlaced, PageView, Shipment
from services import Payments, Warehouse

PAYMENT_CALLS_PER_SECOND = 5

app = func.FunctionApp()
triage = Triage(app, connection="ServiceBus")
orders = triage.router("%ORDERS_QUEUE%", name="orders")


@triage.resource(shared=True)
async def payments_client() -> AsyncIterator[Payments]:
    async with httpx.AsyncClient(base_url=os.environ["PAYMENTS_URL"], timeout=10) as client:
        yield client


@triage.resource(shared=True)
async def warehouse_client() -> AsyncIterator[Warehouse]:
    async with httpx.AsyncClient(base_url=os.environ["WAREHOUSE_URL"], timeout=10) as client:
        yield client


async def tell_customer(order: OrderPlaced | None, ctx: Context, failure: Classification) -> None:
    if order is None:  # the body could not be read, so there is nobody to tell
        return
    await ctx.send("notifications", Notification(order_id=order.id, customer_id=order.customer_id))


@orders.on("OrderPlaced", on_dead_letter=tell_customer)
async def charge(order: OrderPlaced, ctx: Context, payments: Payments) -> None:
    ctx.annotate(orderId=order.id)
    async with ctx.dependency("payments", rate=PAYMENT_CALLS_PER_SECOND):
        await services.charge(payments, order, idempotency_key=ctx.idempotency_key)
    # One session for each customer, so their parcels leave in the order in which they were paid for.
    await ctx.send("shipments", Shipment(order_id=order.id, items=order.items), session_id=order.customer_id)


@orders.on("OrderCancelled")
async def refund(order: OrderCancelled, ctx: Context, payments: Payments) -> None:
    ctx.annotate(orderId=order.id)
    async with ctx.dependency("payments", rate=PAYMENT_CALLS_PER_SECOND):
        await services.refund(payments, order.id)


async def cancel_order(shipment: Shipment | None, ctx: Context, failure: Classification) -> None:
    # A hook is not retried, but a message is. So the refund goes as a message.
    if shipment is not None:
        await ctx.send(
            os.environ["ORDERS_QUEUE"], OrderCancelled(id=shipment.order_id), subject="OrderCancelled"
        )


# A parcel that cannot be shipped is refunded, so the customer's later ones need not wait for it.
@triage.queue("shipments", sessions=True, after_dead_letter="continue", on_dead_letter=cancel_order)
async def ship(shipment: Shipment, warehouse: Warehouse) -> None:
    await services.ship(warehouse, shipment)


@triage.queue("page-views", batch=True)
def count_views(views: list[PageView], batch: Batch) -> None:
    pages = Counter[str]()
    for index, view in enumerate(views):
        if view.path.startswith("/"):
            pages[view.path] += 1
        else:
            batch.fail(
                index, MessageProcessingError(Category.PERMANENT_VALIDATION, "Not a page of this shop")
            )
    logging.info("Page views: %s", dict(pages))
