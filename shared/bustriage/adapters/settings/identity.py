"""The identity that the host uses for a connection, chosen as Microsoft.Extensions.Azure chooses it."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from bustriage.adapters.settings.app_settings import Section
from bustriage.policy.policy import ConfigurationError

_MANAGED_IDENTITY_KEYS = {
    "managedIdentityClientId": "client_id",
    "managedIdentityResourceId": "resource_id",
    "managedIdentityObjectId": "object_id",
}
_EXCHANGE_AUDIENCES = {
    "public": "api://AzureADTokenExchange",
    "usgov": "api://AzureADTokenExchangeUSGov",
    "china": "api://AzureADTokenExchangeChina",
}


def credential(section: Section, module: str = "azure.identity.aio") -> Any:
    identity = import_module(module)  # slow to import, and a connection string does not need it
    tenant, client = section.get("tenantId"), section.get("clientId")
    others = (section.get("additionallyAllowedTenants") or "").replace(";", " ").split()
    tenants = {"additionally_allowed_tenants": others}
    match (section.get("credential") or "").lower():
        case "managedidentity":
            return _managed(identity, section, {"clientId": "client_id", **_MANAGED_IDENTITY_KEYS})
        case "workloadidentity":
            return identity.WorkloadIdentityCredential(
                tenant_id=tenant, client_id=client, token_file_path=section.get("tokenFilePath"), **tenants
            )
        case "managedidentityasfederatedidentity":
            return _federated(identity, section, tenants)
        case "azurepipelines":
            return identity.AzurePipelinesCredential(
                tenant_id=_required(section, "tenantId"),
                client_id=_required(section, "clientId"),
                service_connection_id=_required(section, "serviceConnectionId"),
                system_access_token=_required(section, "systemAccessToken"),
                **tenants,
            )
    if tenant and client and (secret := section.get("clientSecret")):
        return identity.ClientSecretCredential(tenant, client, secret, **tenants)
    if tenant and client and section.get("clientCertificate"):
        return identity.CertificateCredential(tenant, client, str(_certificate_file(section)), **tenants)
    return _default(identity, section, tenants)


def _managed(identity: Any, section: Section, keys: dict[str, str]) -> Any:
    given = {key: value for key in keys if (value := section.get(key))}
    if len(given) > 1:
        raise ConfigurationError(f"Set only one of {' and '.join(f'{section.name}__{key}' for key in given)}")
    config = {keys[key]: value for key, value in given.items()}
    # The asynchronous credential sends this key as it is, and each kind of machine has its own name for it.
    if identity.__name__.endswith(".aio") and "resource_id" in config:
        is_app_service = "IDENTITY_ENDPOINT" in os.environ and "IDENTITY_HEADER" in os.environ
        config = {"mi_res_id" if is_app_service else "msi_res_id": config["resource_id"]}
    return identity.ManagedIdentityCredential(client_id=config.pop("client_id", None), identity_config=config)


def _federated(identity: Any, section: Section, options: dict[str, Any]) -> Any:
    if not (audience := _EXCHANGE_AUDIENCES.get(_required(section, "azureCloud").lower())):
        raise ConfigurationError(
            f"{section.name}__azureCloud must be one of {', '.join(_EXCHANGE_AUDIENCES)}"
        )
    # The asynchronous credential, too, takes its assertion from a plain function.
    managed = _managed(import_module("azure.identity"), section, _MANAGED_IDENTITY_KEYS)
    return identity.ClientAssertionCredential(
        _required(section, "tenantId"),
        _required(section, "clientId"),
        lambda: managed.get_token(f"{audience}/.default").token,
        **options,
    )


def _default(identity: Any, section: Section, options: dict[str, Any]) -> Any:
    if section.get("managedIdentityObjectId"):
        raise ConfigurationError(
            f"{section.name}__managedIdentityObjectId needs {section.name}__credential=managedidentity"
        )
    if tenant := section.get("tenantId"):
        options = options | {"workload_identity_tenant_id": tenant, "shared_cache_tenant_id": tenant}
    if section.get("managedIdentityResourceId"):
        # Python's default credential takes no resource id.
        return identity.ChainedTokenCredential(
            _managed(identity, section, {"clientId": "client_id", **_MANAGED_IDENTITY_KEYS}),
            identity.DefaultAzureCredential(exclude_managed_identity_credential=True, **options),
        )
    if client := section.get("managedIdentityClientId") or section.get("clientId"):
        options = options | {"managed_identity_client_id": client}
    return identity.DefaultAzureCredential(**options)


def _certificate_file(section: Section) -> Path:
    """The setting is a thumbprint. On Linux, .NET's store and App Service both name files after it."""
    thumbprint = _required(section, "clientCertificate").upper()
    store = (section.get("clientCertificateStoreName") or "my").lower()
    folders = (Path.home() / ".dotnet/corefx/cryptography/x509stores" / store, Path("/var/ssl/private"))
    for file in (folders[0] / f"{thumbprint}.pfx", folders[1] / f"{thumbprint}.p12"):
        if file.is_file():
            return file
    raise ConfigurationError(
        f"No certificate in {folders[0]} or {folders[1]} has the thumbprint in "
        f"{section.name}__clientCertificate"
    )


def _required(section: Section, key: str) -> str:
    if value := section.get(key):
        return value
    raise ConfigurationError(f"This kind of credential needs the app setting {section.name}__{key}")
