metadata description = 'What one bustriage handler needs in an existing namespace: its queue or subscription, its retry queue, and its roles on them.'

param namespaceName string

@description('The queue, or the subscription if topicName is given.')
param name string

@description('An existing topic. Empty makes a queue.')
param topicName string = ''

@description('A session handler retries in place, so it gets no retry queue.')
param sessions bool = false

@description('The app itself sends to this queue, which then detects duplicates.')
param appSends bool = false

@description('The object id of the managed identity of the app.')
param principalId string

var isQueue = empty(topicName)

resource namespace 'Microsoft.ServiceBus/namespaces@2021-11-01' existing = {
  name: namespaceName

  // ARM checks the names of resources that it does not deploy, so this one cannot be empty.
  resource topic 'topics' existing = {
    name: isQueue ? 'none' : topicName
  }
}

resource topicSubscription 'Microsoft.ServiceBus/namespaces/topics/subscriptions@2021-11-01' = if (!isQueue) {
  parent: namespace::topic
  name: name
  properties: {
    maxDeliveryCount: 10
    lockDuration: 'PT5M'
    defaultMessageTimeToLive: 'P7D'
    deadLetteringOnMessageExpiration: true
    enableBatchedOperations: true
    requiresSession: sessions
  }
}

resource queue 'Microsoft.ServiceBus/namespaces/queues@2021-11-01' = if (isQueue) {
  parent: namespace
  name: name
  properties: {
    maxDeliveryCount: 10
    lockDuration: 'PT5M'
    defaultMessageTimeToLive: 'P7D'
    deadLetteringOnMessageExpiration: true
    enableBatchedOperations: true
    maxSizeInMegabytes: 1024
    requiresSession: sessions
    requiresDuplicateDetection: appSends
    duplicateDetectionHistoryTimeWindow: 'P1D'
  }
}

resource retryQueue 'Microsoft.ServiceBus/namespaces/queues@2021-11-01' = if (!sessions) {
  parent: namespace
  name: isQueue ? '${name}.retry' : '${topicName}.${name}.retry'
  properties: {
    maxDeliveryCount: 10
    lockDuration: 'PT5M'
    defaultMessageTimeToLive: 'P7D'
    deadLetteringOnMessageExpiration: true
    enableBatchedOperations: true
    maxSizeInMegabytes: 1024
    // Drops a copy that is repeated after a crash, even if the app then stays down for hours.
    requiresDuplicateDetection: true
    duplicateDetectionHistoryTimeWindow: 'P1D'
  }
}

// Azure Service Bus Data Receiver
resource readsSubscription 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!isQueue) {
  name: guid(topicSubscription.id, principalId, 'readsSubscription')
  scope: topicSubscription
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0')
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

// Azure Service Bus Data Receiver
resource readsQueue 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (isQueue) {
  name: guid(queue.id, principalId, 'readsQueue')
  scope: queue
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0')
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

// Azure Service Bus Data Receiver
resource readsRetries 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!sessions) {
  name: guid(retryQueue.id, principalId, 'readsRetries')
  scope: retryQueue
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0')
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

// Azure Service Bus Data Sender
resource sendsRetries 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!sessions) {
  name: guid(retryQueue.id, principalId, 'sendsRetries')
  scope: retryQueue
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '69a216fc-b8fb-44d8-bc22-1f3c2cd27a39')
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

// Azure Service Bus Data Sender
resource sendsToQueue 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (isQueue && appSends) {
  name: guid(queue.id, principalId, 'sendsToQueue')
  scope: queue
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '69a216fc-b8fb-44d8-bc22-1f3c2cd27a39')
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}
