"""The bodies of the shop's messages."""

from typing import Annotated

from pydantic import BaseModel, Field

# It becomes part of a URL.
OrderId = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")]


class OrderPlaced(BaseModel):
    id: OrderId
    customer_id: str
    cents: int = Field(gt=0)
    items: list[str]


class OrderCancelled(BaseModel):
    id: OrderId


class Shipment(BaseModel):
    order_id: OrderId
    items: list[str]


class Notification(BaseModel):
    """Asks the mail service to tell a customer that their order failed."""

    order_id: OrderId
    customer_id: str


class PageView(BaseModel):
    path: str
