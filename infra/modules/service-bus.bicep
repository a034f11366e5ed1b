param name string
param location string
param handlers array
param principalId string
param operatorPrincipalId string

var topicNames = union(map(filter(handlers, handler => !empty(handler.topic)), handler => handler.topic), [])

resource namespace 'Microsoft.ServiceBus/namespaces@2021-11-01' = {
  name: name
  location: location
  sku: { name: 'Standard', tier: 'Standard' }
  properties: { disableLocalAuth: true }
}

resource topics 'Microsoft.ServiceBus/namespaces/topics@2021-11-01' = [
  for topicName in topicNames: {
    parent: namespace
    name: topicName
    properties: {
      defaultMessageTimeToLive: 'P7D'
      enableBatchedOperations: true
      maxSizeInMegabytes: 1024
    }
  }
]

module entities 'handler.bicep' = [
  for handler in handlers: {
    name: 'handler-${uniqueString(name, handler.topic, handler.name)}'
    dependsOn: [topics]
    params: {
      namespaceName: namespace.name
      topicName: handler.topic
      name: handler.name
      sessions: handler.sessions
      appSends: handler.appSends
      principalId: principalId
    }
  }
]

// Reader: scaling needs message counts, which the data roles cannot read across the namespace
resource countsMessages 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(namespace.id, principalId, 'countsMessages')
  scope: namespace
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', 'acdd72a7-3385-48ef-bd42-f606fba81ae7')
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

// Azure Service Bus Data Receiver
resource operatorReceives 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(operatorPrincipalId)) {
  name: guid(namespace.id, operatorPrincipalId, 'operatorReceives')
  scope: namespace
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0')
    principalId: operatorPrincipalId
  }
}

// Azure Service Bus Data Sender
resource operatorSends 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(operatorPrincipalId)) {
  name: guid(namespace.id, operatorPrincipalId, 'operatorSends')
  scope: namespace
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '69a216fc-b8fb-44d8-bc22-1f3c2cd27a39')
    principalId: operatorPrincipalId
  }
}

output id string = namespace.id
output host string = split(split(namespace.properties.serviceBusEndpoint, '/')[2], ':')[0]
