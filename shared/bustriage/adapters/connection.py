"""Opens Azure clients from the same app settings that a trigger's `connection` names."""

from typing import TYPE_CHECKING, Any

from azure.servicebus import TransportType
from azure.servicebus.aio import ServiceBusClient

from bustriage.adapters.settings import app_setting
from bustriage.policy.policy import ConfigurationError

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential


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


def credential(connection: str) -> "AsyncTokenCredential":
    """The identity that the host would use for this connection."""
    from azure.identity import aio  # slow to import, and a connection string does not need it

    kind, client_id, resource_id, tenant_id, secret = (
        app_setting(f"{connection}__{name}")
        for name in ("credential", "clientId", "managedIdentityResourceId", "tenantId", "clientSecret")
    )
    if (kind or "").lower() == "managedidentity":
        identity = {"resource_id": resource_id} if resource_id else None
        return aio.ManagedIdentityCredential(client_id=client_id, identity_config=identity)
    if tenant_id and client_id and secret:
        return aio.ClientSecretCredential(tenant_id, client_id, secret)
    return aio.DefaultAzureCredential()


def service_bus_client(connection: str, *, web_sockets: bool = False, **options: Any) -> ServiceBusClient:
    options["transport_type"] = TransportType.AmqpOverWebsocket if web_sockets else TransportType.Amqp
    if secret := connection_string(connection):
        return ServiceBusClient.from_connection_string(secret, **options)
    return ServiceBusClient(namespace(connection), credential(connection), **options)
