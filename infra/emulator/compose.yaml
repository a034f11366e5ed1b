name: bustriage
services:
  service-bus:
    image: mcr.microsoft.com/azure-messaging/servicebus-emulator:latest
    depends_on: [sql]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:5300:5300"]
    volumes: ["./config.json:/ServiceBus_Emulator/ConfigFiles/Config.json:ro"]
    environment:
      SQL_SERVER: sql
      MSSQL_SA_PASSWORD: ${SQL_PASSWORD:?choose a strong SQL_PASSWORD}
      ACCEPT_EULA: ${ACCEPT_EULA:?set ACCEPT_EULA=Y once you accept the emulator and SQL Server licences}
  sql:
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    environment:
      MSSQL_SA_PASSWORD: ${SQL_PASSWORD}
      ACCEPT_EULA: ${ACCEPT_EULA}
  azurite:
    image: mcr.microsoft.com/azure-storage/azurite:latest
    command: azurite --blobHost 0.0.0.0 --queueHost 0.0.0.0 --tableHost 0.0.0.0 --skipApiVersionCheck --disableTelemetry
    ports: ["127.0.0.1:10000:10000", "127.0.0.1:10001:10001", "127.0.0.1:10002:10002"]
