metadata description = 'The extractor app with its Service Bus entities, storage and monitoring. It uses no keys.'

@description('Starts every resource name.')
@minLength(3)
@maxLength(11)
param name string = 'extractor'

param location string = resourceGroup().location

@description('Check that the region offers it: az functionapp list-flexconsumption-runtimes.')
@allowed(['3.11', '3.12', '3.13'])
param pythonVersion string = '3.12'

@description('The HTTPS address of the registration API.')
param registrationApiUrl string

@description('The Entra ID scope of the registration API, if it wants a token.')
param registrationApiScope string = ''

@description('Where alerts go.')
@minLength(3)
param alertEmail string

@description('The object id of a group or person who may run the smoke test and clear dead letters.')
param operatorPrincipalId string = ''

var suffix = uniqueString(resourceGroup().id, name)

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: '${name}-identity'
  location: location
}

module serviceBus 'modules/service-bus.bicep' = {
  name: '${name}-service-bus'
  params: {
    name: '${name}-bus-${suffix}'
    location: location
    handlers: loadJsonContent('entities.json').handlers
    principalId: identity.properties.principalId
    operatorPrincipalId: operatorPrincipalId
  }
}

module extraction 'modules/extraction.bicep' = {
  name: '${name}-extraction'
  params: {
    storageName: 'files${suffix}'
    analyzerName: '${name}-analyzer-${suffix}'
    location: location
    principalId: identity.properties.principalId
  }
}

module insights 'modules/insights.bicep' = {
  name: '${name}-insights'
  params: {
    name: name
    location: location
    principalId: identity.properties.principalId
  }
}

module alerts 'modules/alerts.bicep' = {
  name: '${name}-alerts'
  params: {
    name: name
    location: location
    insightsId: insights.outputs.id
    namespaceId: serviceBus.outputs.id
    alertEmail: alertEmail
  }
}

module workbook 'modules/workbook.bicep' = {
  name: '${name}-workbook'
  params: {
    name: name
    location: location
    insightsId: insights.outputs.id
  }
}

module app 'modules/function-app.bicep' = {
  name: '${name}-app'
  params: {
    name: '${name}-${suffix}'
    storageName: 'host${suffix}'
    location: location
    pythonVersion: pythonVersion
    identityName: identity.name
    insightsName: insights.outputs.name
    serviceBusHost: serviceBus.outputs.host
    settings: [
      { name: 'REGISTRATION_API_URL', value: registrationApiUrl }
      { name: 'REGISTRATION_API_SCOPE', value: registrationApiScope }
      { name: 'DOCUMENT_INTELLIGENCE_ENDPOINT', value: extraction.outputs.analyzerEndpoint }
      { name: 'BLOB_ACCOUNT_URL', value: extraction.outputs.blobEndpoint }
      { name: 'RESULTS_CONTAINER', value: 'results' }
      { name: 'AZURE_CLIENT_ID', value: identity.properties.clientId }
    ]
  }
}

output functionAppName string = app.outputs.name
output serviceBusHost string = serviceBus.outputs.host
output blobEndpoint string = extraction.outputs.blobEndpoint
