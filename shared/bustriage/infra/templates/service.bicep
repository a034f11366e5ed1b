metadata description = 'A function app on Flex Consumption, with Application Insights and its messaging.'

param name string
param location string

@description('The content of entities.json.')
param entities object

param namespaceName string
param namespaceResourceGroup string
param alertEmail string
param operatorPrincipalId string
param deployerPrincipalId string
param principalId string
param identityName string
param existingEntities array
param withMonitoring bool
param standingThreshold int
param pythonVersion string
param dailyCapGb int

@secure()
param appSettings object

var suffix = uniqueString(resourceGroup().id, name)
// The host takes its id from the first 32 characters of this.
var functionAppName = '${take(name, 18)}-${suffix}'

module insights 'insights.bicep' = {
  name: 'insights-${suffix}'
  params: {
    name: length(name) <= 40 ? name : functionAppName
    location: location
    principalId: principalId
    dailyCapGb: dailyCapGb
  }
}

module messaging 'messaging.bicep' = {
  name: 'messaging-${suffix}'
  params: {
    name: name
    location: location
    entities: entities
    namespaceName: namespaceName
    namespaceResourceGroup: namespaceResourceGroup
    alertEmail: alertEmail
    operatorPrincipalId: operatorPrincipalId
    deployerPrincipalId: deployerPrincipalId
    functionAppName: functionAppName
    principalId: principalId
    workspaceId: insights.outputs.workspaceId
    existingEntities: existingEntities
    standingThreshold: standingThreshold
  }
}

module app 'function-app.bicep' = {
  name: 'app-${suffix}'
  params: {
    name: functionAppName
    storageName: 'host${suffix}'
    location: location
    pythonVersion: pythonVersion
    identityName: identityName
    insightsName: insights.outputs.name
    serviceBusHost: messaging.outputs.serviceBusHost
    connections: map(entities.connections, connection => replace(connection, ':', '__'))
    settings: union(entities.appSettings, appSettings)
  }
}

// Here and not in messaging, so that the app does not wait for it.
module monitoring 'monitoring.bicep' = if (withMonitoring) {
  name: 'monitoring-${suffix}'
  params: { settings: json(messaging.outputs.monitoring) }
}

output functionAppName string = app.outputs.name
output insightsName string = insights.outputs.name
output serviceBusHost string = messaging.outputs.serviceBusHost
output handlers string = messaging.outputs.handlers
output monitoring string = messaging.outputs.monitoring
