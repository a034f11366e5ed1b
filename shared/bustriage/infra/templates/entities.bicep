metadata description = 'The queues, topics and subscriptions of entities.json, in an existing namespace.'

param namespaceName string

@description('The content of entities.json.')
param entities object

@description('Left as they are. Deploying over an entity resets what is not named, and fails on a fixed setting.')
param existingEntities array

var existing = map(existingEntities, name => toLower(replace(name, '~', '/')))

resource namespace 'Microsoft.ServiceBus/namespaces@2021-11-01' existing = {
  name: namespaceName
}

// Resource Manager spells a slash in an entity's name as a tilde.
resource queues 'Microsoft.ServiceBus/namespaces/queues@2021-11-01' = [
  for queue in filter(entities.queues, queue => queue.create && !contains(existing, toLower(queue.name))): {
    parent: namespace
    name: replace(queue.name, '/', '~')
    properties: {
      maxDeliveryCount: queue.properties.maxDeliveryCount
      lockDuration: queue.properties.lockDuration
      defaultMessageTimeToLive: queue.properties.defaultMessageTimeToLive
      deadLetteringOnMessageExpiration: queue.properties.deadLetteringOnMessageExpiration
      enableBatchedOperations: queue.properties.enableBatchedOperations
      requiresSession: queue.properties.requiresSession
      maxSizeInMegabytes: queue.properties.maxSizeInMegabytes
      requiresDuplicateDetection: queue.properties.requiresDuplicateDetection
      duplicateDetectionHistoryTimeWindow: queue.properties.duplicateDetectionHistoryTimeWindow
    }
  }
]

resource topics 'Microsoft.ServiceBus/namespaces/topics@2021-11-01' = [
  for topic in filter(entities.topics, topic => topic.create && !contains(existing, toLower(topic.name))): {
    parent: namespace
    name: replace(topic.name, '/', '~')
    properties: {
      defaultMessageTimeToLive: topic.properties.defaultMessageTimeToLive
      enableBatchedOperations: topic.properties.enableBatchedOperations
      maxSizeInMegabytes: topic.properties.maxSizeInMegabytes
    }
  }
]

resource subscriptions 'Microsoft.ServiceBus/namespaces/topics/subscriptions@2021-11-01' = [
  for entity in filter(entities.subscriptions, entity => entity.create && !contains(existing, toLower('${entity.topic}/${entity.name}'))): {
    name: '${namespaceName}/${replace(entity.topic, '/', '~')}/${entity.name}'
    dependsOn: [topics]
    properties: {
      maxDeliveryCount: entity.properties.maxDeliveryCount
      lockDuration: entity.properties.lockDuration
      defaultMessageTimeToLive: entity.properties.defaultMessageTimeToLive
      deadLetteringOnMessageExpiration: entity.properties.deadLetteringOnMessageExpiration
      enableBatchedOperations: entity.properties.enableBatchedOperations
      requiresSession: entity.properties.requiresSession
    }
  }
]

output namespaceId string = namespace.id
output host string = split(split(namespace.properties.serviceBusEndpoint, '/')[2], ':')[0]
