name: Test and deploy

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.11
            3.13
      - run: .ci/install-bicep
      - run: .ci/run

  # Set the repository variable ACCEPT_EULA to Y once you accept the emulator and SQL Server licences.
  test-host:
    if: vars.ACCEPT_EULA == 'Y'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: npm install --global azure-functions-core-tools@4
      - run: make test-host
        env:
          ACCEPT_EULA: ${{ vars.ACCEPT_EULA }}

  deploy:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main' && vars.RESOURCE_GROUP != ''
    needs: test
    runs-on: ubuntu-24.04
    environment: production
    concurrency: production
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --requirement requirements.txt
      - run: .ci/install-bicep
      - uses: azure/login@v2
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}
      - run: npm install --global azure-functions-core-tools@4
      - run: infra/deploy.sh
        env:
          AZURE_BICEP_USE_BINARY_FROM_PATH: "true"
          RESOURCE_GROUP: ${{ vars.RESOURCE_GROUP }}
          REGISTRATION_API_URL: ${{ vars.REGISTRATION_API_URL }}
          REGISTRATION_API_SCOPE: ${{ vars.REGISTRATION_API_SCOPE }}
          ALERT_EMAIL: ${{ vars.ALERT_EMAIL }}
          OPERATOR_PRINCIPAL_ID: ${{ vars.OPERATOR_PRINCIPAL_ID }}
