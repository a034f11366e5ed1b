"""An app with every kind of handler that changes its infrastructure."""

import azure.functions as func
from shop_billing import billing

from bustriage import Policy, Triage

app = func.FunctionApp()
app.register_functions(billing)
triage = Triage(app)


@triage.queue("%OrdersQueue%", retry_queue="%OrdersRetries%", policy=Policy(max_delivery_count=20))
def order(body: bytes) -> None: ...


@triage.queue("eu/Carts", sessions=True)
def cart(body: bytes) -> None: ...


@triage.subscription("Events", "mail")
def mail(body: bytes) -> None: ...


@app.service_bus_queue_trigger("message", "Views", "page-views", is_sessions_enabled=True)
def plain(message: func.ServiceBusMessage) -> None: ...


@app.service_bus_topic_trigger("message", "ServiceBus", "events", "audit")
def plain_subscriber(message: func.ServiceBusMessage) -> None: ...


@app.service_bus_queue_trigger("message", "ServiceBus", "gone/$DeadLetterQueue")
def undertaker(message: func.ServiceBusMessage) -> None: ...


@app.timer_trigger("timer", "0 0 * * * *")
@app.service_bus_queue_output("out", "Outgoing", "audit-log")
def hourly(timer: func.TimerRequest, out: func.Out[str]) -> None: ...
