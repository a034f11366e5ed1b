"""Handlers that start orchestrations, and a plain trigger on a dead-letter queue."""

import azure.durable_functions as df
import azure.functions as func

from bustriage import Context, Triage

app = df.DFApp()
triage = Triage(app)


@triage.queue("orders")
@app.durable_client_input(client_name="client", task_hub="shop")
async def ship(order: int, client, ctx: Context):
    if ctx.attempt == 1:
        raise ConnectionResetError
    await client.start_new("fulfil", instance_id=f"order-{order}")


@triage.queue("returns")
async def take_back(order: int, client: df.DurableOrchestrationClient):
    await client.start_new("refund", instance_id=f"return-{order}")


@triage.queue("views")
def count(view: int): ...


@app.service_bus_queue_trigger("letter", "ServiceBus", "orders/$DeadLetterQueue")
def mourn(letter: func.ServiceBusMessage): ...
