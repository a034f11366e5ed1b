import pytest
from azure.identity import aio

from bustriage import ConfigurationError
from bustriage.adapters.connection import credential, service_bus_client
from bustriage.adapters.settlement import host_address


@pytest.mark.parametrize("setting", ["Bus", "AzureWebJobsBus", "ConnectionStrings__Bus"])
def test_a_connection_string_overrides_identity_settings(monkeypatch, setting):
    monkeypatch.setenv("Bus__fullyQualifiedNamespace", "identity.invalid")
    assert service_bus_client("Bus").fully_qualified_namespace == "identity.invalid"
    monkeypatch.setenv(setting, "Endpoint=sb://key.invalid/;SharedAccessKeyName=a;SharedAccessKey=b")
    assert service_bus_client("Bus").fully_qualified_namespace == "key.invalid"


def test_managed_identity_uses_the_configured_client_id(monkeypatch):
    monkeypatch.setenv("Bus__credential", "managedidentity")
    monkeypatch.setenv("Bus__clientId", "the-client")
    monkeypatch.setattr(aio, "ManagedIdentityCredential", lambda **options: options)
    assert credential("Bus")["client_id"] == "the-client"


def test_a_missing_connection_names_both_settings():
    with pytest.raises(ConfigurationError, match="Bus__fullyQualifiedNamespace"):
        service_bus_client("Bus")


@pytest.mark.parametrize(
    "arguments",
    [
        "--functions-uri http://127.0.0.1:7/",
        "--functions-uri=http://127.0.0.1:7",
        "--host 127.0.0.1 --port 7",
    ],
)
def test_host_address(arguments):
    assert host_address(["worker.py", *arguments.split()]) == "127.0.0.1:7"
