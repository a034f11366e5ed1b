"""Expected choices are those of the host's source. Only a loopback stand-in is asked for a token."""

import asyncio
import os
from datetime import UTC, datetime

import pytest
import trustme
from azure.identity import aio

from bustriage import ConfigurationError
from bustriage.adapters.functions.settlement import host_address
from bustriage.adapters.settings.app_settings import Section
from bustriage.adapters.settings.connection import ConnectionTarget, service_bus_client
from bustriage.adapters.settings.identity import credential
from bustriage.adapters.storage.table_store import TableStore
from demo.server import Reply, serve


def key_for(host):
    return f"Endpoint=sb://{host}/;SharedAccessKeyName=a;SharedAccessKey=b"


RIGHT, WRONG = key_for("right.invalid"), key_for("wrong.invalid")


@pytest.mark.parametrize(
    "settings",
    [
        {"Bus": RIGHT, "AzureWebJobsBus": WRONG},
        {"Bus": RIGHT, "Bus__fullyQualifiedNamespace": "wrong.invalid"},
        {"ConnectionStrings__Bus": RIGHT, "Bus": WRONG},
        {"CUSTOMCONNSTR_Bus": RIGHT, "Bus": WRONG},
        {"ConnectionStrings:AzureWebJobsBus": RIGHT, "AzureWebJobsBus": WRONG, "Business": WRONG},
        {"BUS__FULLYQUALIFIEDNAMESPACE": "right.invalid", "AzureWebJobsBus": WRONG},
        {"AzureWebJobsBus__fullyQualifiedNamespace": "https://right.invalid:443/"},
        {"Bus": "", "Bus:fullyQualifiedNamespace": "right.invalid"},
        {"Bus": " endpoint = right.invalid;; SharedAccessKeyName=a; SharedAccessKey=b=;\r\n"},
    ],
)
@pytest.mark.parametrize("connection", ["Bus", "%Which%"])
def test_copies_go_to_the_namespace_that_the_trigger_reads(settings, connection):
    os.environ.update(settings, Which="Bus")
    assert service_bus_client(connection).fully_qualified_namespace == "right.invalid"


def test_sections_are_not_mixed():
    os.environ.update(Bus__clientId="c", AzureWebJobsBus=WRONG)
    with pytest.raises(ConfigurationError, match="Bus__fullyQualifiedNamespace"):
        service_bus_client("Bus")


def test_a_connection_string_between_percent_signs_is_not_printed():
    os.environ["BUS"] = RIGHT
    with pytest.raises(ConfigurationError, match="leave out the % signs") as raised:
        service_bus_client("%Bus%")
    assert "SharedAccessKey" not in str(raised.value)


def test_the_emulator_flag_ignores_case():
    os.environ["BUS"] = f"{RIGHT};UseDevelopmentEmulator=True"
    assert (service_bus_client("Bus")._config.use_tls, ConnectionTarget("Bus").is_emulator) == (False, True)


def identity_for(module="azure.identity.aio", **settings):
    os.environ.update({f"Bus__{key}": value for key, value in settings.items()})
    return credential(Section("Bus"), module)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("clientId", {"client_id": "x", "identity_config": {}}),
        ("managedIdentityClientId", {"client_id": "x", "identity_config": {}}),
        ("managedIdentityObjectId", {"client_id": None, "identity_config": {"object_id": "x"}}),
    ],
)
def test_a_managed_identity_by_each_id(monkeypatch, key, expected):
    monkeypatch.setattr(aio, "ManagedIdentityCredential", lambda **options: options)
    assert identity_for(credential="ManagedIdentity", **{key: "x"}) == expected


@pytest.mark.parametrize("module", ["azure.identity", "azure.identity.aio"])
def test_app_service_is_asked_for_a_resource_id_by_its_own_name(module):
    asked = []

    def respond(request):
        asked.append(request.query.get("mi_res_id"))
        return Reply(200, {"access_token": "t", "expires_on": "9999999999", "resource": "r"})

    async def ask(chosen):
        async with chosen:
            await chosen.get_token("r")

    with serve(respond) as url:
        os.environ |= {"IDENTITY_ENDPOINT": url, "IDENTITY_HEADER": "h"}
        chosen = identity_for(module, credential="managedidentity", managedIdentityResourceId="/id")
        asyncio.run(ask(chosen)) if module.endswith("aio") else chosen.get_token("r")
    assert asked == ["/id"]


def test_a_client_id_counts_without_a_kind_of_credential(monkeypatch):
    monkeypatch.setattr(aio, "DefaultAzureCredential", lambda **options: options)
    assert identity_for(clientId="x")["managed_identity_client_id"] == "x"


APP = {"tenantId": "t", "clientId": "c"}
FEDERATED = {"credential": "managedidentityasfederatedidentity", "managedIdentityClientId": "m", **APP}
PIPELINE = {"credential": "azurepipelines", "serviceConnectionId": "s", "systemAccessToken": "k", **APP}


@pytest.mark.parametrize("module", ["azure.identity", "azure.identity.aio"])
@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        (APP, "DefaultAzure"),
        ({"credential": "managedidentity"}, "ManagedIdentity"),
        ({"managedIdentityResourceId": "r"}, "ChainedToken"),
        (APP | {"clientSecret": "s"}, "ClientSecret"),
        (APP | {"credential": "workloadidentity", "tokenFilePath": "token"}, "WorkloadIdentity"),
        (FEDERATED | {"azureCloud": "public"}, "ClientAssertion"),
        (PIPELINE, "AzurePipelines"),
    ],
)
def test_the_real_library_accepts_each_identity(module, settings, kind):
    assert type(identity_for(module, **settings)).__name__ == f"{kind}Credential"


def test_a_certificate_is_found_by_its_thumbprint(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    store = tmp_path / ".dotnet/corefx/cryptography/x509stores/my"
    store.mkdir(parents=True)
    certificate = trustme.CA().issue_cert("app.invalid", key_type=trustme.KeyType.RSA)
    certificate.private_key_and_cert_chain_pem.write_to_path(store / "AB12.pfx")
    assert isinstance(identity_for(clientCertificate="ab12", **APP), aio.CertificateCredential)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"credential": "managedidentity", "clientId": "c", "managedIdentityObjectId": "o"}, "only one of"),
        ({"managedIdentityObjectId": "o"}, "needs Bus__credential"),
        (FEDERATED, "Bus__azureCloud"),
        (APP | {"clientCertificate": "00"}, "Bus__clientCertificate"),
    ],
)
def test_an_identity_that_the_host_refuses(settings, problem):
    with pytest.raises(ConfigurationError, match=problem):
        identity_for(**settings)


@pytest.mark.parametrize(
    ("setting", "value", "url"),
    [
        ("AzureWebJobsStorage", "UseDevelopmentStorage=true;", "http://127.0.0.1:10002/devstoreaccount1"),
        (
            "CUSTOMCONNSTR_AzureWebJobsStorage",
            "AccountName=a; AccountKey=Yg==",
            "https://a.table.core.windows.net",
        ),
        ("Storage__accountName", "a", "https://a.table.core.windows.net"),
        ("AzureWebJobsStorage__blobServiceUri", "https://a.blob.invalid", "https://a.table.invalid"),
    ],
)
def test_the_table_is_in_the_hosts_storage_account(setting, value, url):
    os.environ[setting] = value
    assert TableStore(lambda: datetime.now(UTC))._table.url == url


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
