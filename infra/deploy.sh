#!/usr/bin/env bash
# Deploys the infrastructure, then publishes the app. Needs az (signed in) and func.
# Reads RESOURCE_GROUP, and the variables that main.bicepparam names.
set -euo pipefail
cd "$(dirname "$0")/.."

app=$(az deployment group create --resource-group "$RESOURCE_GROUP" --parameters infra/main.bicepparam \
  --query properties.outputs.functionAppName.value --output tsv)

# New role assignments take minutes to reach storage, and publishing fails until they have.
for _ in 1 2 3 4; do
  func azure functionapp publish "$app" --python && exit 0
  sleep 60
done
func azure functionapp publish "$app" --python
