#!/usr/bin/env bash
# Deploys the infrastructure, publishes the app, then confirms that it works. Needs az, func and bustriage.
# Arguments are further parameters of main.bicep, such as dailyCapGb=10.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd -P)
source "$here/../shared/bustriage/infra/templates/steps.sh"

# The template makes the namespace, so there is none the first time.
find_entities() {
  : "${REGISTRATION_API_URL:?}"
  local name=extractor argument namespace
  for argument; do [[ $argument != name=* ]] || name=${argument#name=}; done
  namespace=$(az servicebus namespace list --resource-group "$RESOURCE_GROUP" --output tsv \
    --query "[?starts_with(name, '$name-bus-')].name" | tr -d '\r')
  existing='[]'
  [[ -z $namespace ]] || list_existing "$RESOURCE_GROUP" "$namespace"
}

provision() {
  require func
  deploy registrationApiUrl="$REGISTRATION_API_URL" registrationApiScope="${REGISTRATION_API_SCOPE:-}" "$@"
  print_names
  publish
}

verify() {
  # check loads the app, which wants its settings.
  BLOB_ACCOUNT_URL=$(output blobEndpoint)
  DOCUMENT_INTELLIGENCE_ENDPOINT=$(output analyzerEndpoint)
  export BLOB_ACCOUNT_URL DOCUMENT_INTELLIGENCE_ENDPOINT BLOB_CONNECTION_STRING=
  echo "Upload test files to:  ${BLOB_ACCOUNT_URL}files"
  check --namespace "$(output serviceBusHost)"
  smoke
}

cd "$here/.."
run extractor "$@"
