metadata description = 'The extractor app with its Service Bus namespace, storage and monitoring. It uses no keys.'

@description('Starts every resource name.')
@minLength(3)
@maxLength(11)
param name string = 'extractor'

param location string = resourceGroup().location

@description('The HTTPS address of the registration API.')
param registrationApiUrl string

@description('The Entra ID scope of the registration API, if it wants a token.')
param registrationApiScope string = ''

@description('Where alerts go.')
@minLength(3)
param alertEmail string

@description('The object id of a group or person who may send test messages and clear dead letters.')
param operatorPrincipalId string = ''

@description('The object id of whoever runs the smoke test after deploying.')
param deployerPrincipalId string = ''

@description('Check that the region offers it: az functionapp list-flexconsumption-runtimes.')
@allowed(['3.11', '3.12', '3.13'])
param pythonVersion string = '3.13'

@description('Application Insights takes no more than this in a day, and log alerts are then blind until the next.')
@minValue(1)
param dailyCapGb int = 5

@description('The queues, topics and topic/subscription paths that exist, and are left as they are. deploy.sh lists them.')
param existingEntities array

@description('deploy.sh turns this off, and deploys the alerts and the workbook after the app.')
param withMonitoring bool = true

@description('More active messages than this, throughout half an hour, raise standing-backlog.')
param standingThreshold int = 100

var suffix = uniqueString(resourceGroup().id, name)

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: '${name}-identity'
  location: location
}

resource namespace 'Microsoft.ServiceBus/namespaces@2021-11-01' = {
  name: '${name}-bus-${suffix}'
  location: location
  sku: { name: 'Standard', tier: 'Standard' }
  properties: { disableLocalAuth: true }
}

module extraction 'modules/extraction.bicep' = {
  name: '${name}-extraction'
  params: {
    storageName: 'files${suffix}'
    analyzerName: '${name}-analyzer-${suffix}'
    location: location
    principalId: identity.properties.principalId
    operatorPrincipalId: operatorPrincipalId
  }
}

module service '../shared/bustriage/infra/templates/service.bicep' = {
  name: '${name}-service'
  params: {
    name: name
    location: location
    entities: loadJsonContent('entities.json')
    namespaceName: namespace.name
    namespaceResourceGroup: resourceGroup().name
    alertEmail: alertEmail
    operatorPrincipalId: operatorPrincipalId
    deployerPrincipalId: deployerPrincipalId
    identityName: identity.name
    principalId: identity.properties.principalId
    existingEntities: existingEntities
    withMonitoring: withMonitoring
    standingThreshold: standingThreshold
    pythonVersion: pythonVersion
    dailyCapGb: dailyCapGb
    appSettings: {
      REGISTRATION_API_URL: registrationApiUrl
      REGISTRATION_API_SCOPE: registrationApiScope
      DOCUMENT_INTELLIGENCE_ENDPOINT: extraction.outputs.analyzerEndpoint
      DOCUMENT_INTELLIGENCE_ANALYZE_RATE: '15'
      DOCUMENT_INTELLIGENCE_POLL_RATE: '50'
      BLOB_ACCOUNT_URL: extraction.outputs.blobEndpoint
      RESULTS_CONTAINER: 'results'
    }
  }
}

output functionAppName string = service.outputs.functionAppName
output insightsName string = service.outputs.insightsName
output serviceBusHost string = service.outputs.serviceBusHost
output handlers string = service.outputs.handlers
output monitoring string = service.outputs.monitoring
output pythonVersion string = pythonVersion
output blobEndpoint string = extraction.outputs.blobEndpoint
output analyzerEndpoint string = extraction.outputs.analyzerEndpoint
