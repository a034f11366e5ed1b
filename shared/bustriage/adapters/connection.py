"""Opens Azure clients from the same app settings that a trigger's `connection` names."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

from azure.servicebus import TransportType
from azure.servicebus.aio import ServiceBusClient

from bustriage.adapters.settings import app_setting
from bustriage.policy.policy import ConfigurationError

if TYPE_CHECKING:
    from azure.servicebus.management import ServiceBusAdministrationClient


def connection_string(connection: str) -> str | None:
    # The host tries the prefixed name first.
    names = (f"AzureWebJobs{connection}", f"ConnectionStrings:{connection}", connection)
    return next(filter(None, map(app_setting, names)), None)


def namespace(connection: str) -> str:
    if found := app_setting(f"{connection}__fullyQualifiedNamespace"):
        return found
    raise ConfigurationError(
        f"Set {connection} to a connection string, or {connection}__fullyQualifiedNamespace to a namespace"
    )


def credential(connection: str, module: str = "azure.identity.aio") -> Any:
    """The identity that the host would use for this connection."""
    identity = import_module(module)  # slow to import, and a connection string does not need it
    kind, client_id, resource_id, tenant_id, secret = (
        app_setting(f"{connection}__{name}")
        for name in ("credential", "clientId", "managedIdentityResourceId", "tenantId", "clientSecret")
    )
    if (kind or "").lower() == "managedidentity":
        resource = {"resource_id": resource_id} if resource_id else None
        return identity.ManagedIdentityCredential(client_id=client_id, identity_config=resource)
    if tenant_id and client_id and secret:
        return identity.ClientSecretCredential(tenant_id, client_id, secret)
    return identity.DefaultAzureCredential()


def service_bus_client(
    connection: str, *, web_sockets: bool = False, identity: Any = None, **options: Any
) -> ServiceBusClient:
    options["transport_type"] = TransportType.AmqpOverWebsocket if web_sockets else TransportType.Amqp
    if secret := connection_string(connection):
        return ServiceBusClient.from_connection_string(secret, **options)
    return ServiceBusClient(namespace(connection), identity or credential(connection), **options)


@asynccontextmanager
async def opened_client(connection: str, **options: Any) -> AsyncIterator[ServiceBusClient]:
    """A client for a command, which closes its credential too."""
    async with (
        nullcontext() if connection_string(connection) else credential(connection) as identity,
        service_bus_client(connection, identity=identity, **options) as client,
    ):
        yield client


def can_administer(connection: str) -> bool:
    """The Python SDK's administration client speaks only HTTPS, which the emulator and the sandbox do not."""
    if secret := connection_string(connection):
        return "usedevelopmentemulator=true" not in secret.lower()
    return app_setting(f"{connection}__fullyQualifiedNamespace") is not None


def opened_admin(connection: str) -> "ServiceBusAdministrationClient":
    from azure.servicebus.management import ServiceBusAdministrationClient

    if secret := connection_string(connection):
        return ServiceBusAdministrationClient.from_connection_string(secret, retry_total=1)
    return ServiceBusAdministrationClient(
        namespace(connection), credential(connection, "azure.identity"), retry_total=1
    )
