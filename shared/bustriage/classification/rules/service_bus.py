"""azure-servicebus. Its `_retryable` flag is about repeating one call, so the type decides."""

from bustriage.classification.categories import Category
from bustriage.classification.evidence import Rules

RULES: Rules = {
    "azure.servicebus.MessageLockLostError": Category.TRANSIENT_RESOURCE,
    "azure.servicebus.SessionLockLostError": Category.TRANSIENT_RESOURCE,
    "azure.servicebus.SessionCannotBeLockedError": Category.TRANSIENT_RESOURCE,
    "azure.servicebus.ServiceBusQuotaExceededError": Category.TRANSIENT_RESOURCE,
    "azure.servicebus.ServiceBusServerBusyError": Category.TRANSIENT_THROTTLING,
    "azure.servicebus.ServiceBusConnectionError": Category.TRANSIENT_NETWORK,
    "azure.servicebus.ServiceBusCommunicationError": Category.TRANSIENT_NETWORK,
    "azure.servicebus.OperationTimeoutError": Category.TRANSIENT_TIMEOUT,
    "azure.servicebus.MessagingEntityNotFoundError": Category.PERMANENT_CONFIGURATION,
    "azure.servicebus.MessagingEntityDisabledError": Category.PERMANENT_CONFIGURATION,
    "azure.servicebus.MessageSizeExceededError": Category.PERMANENT_VALIDATION,
    "azure.servicebus.MessageNotFoundError": Category.PERMANENT_NOT_FOUND,
    "azure.servicebus.ServiceBusAuthenticationError": Category.PERMANENT_AUTHORIZATION,
    "azure.servicebus.ServiceBusAuthorizationError": Category.PERMANENT_AUTHORIZATION,
}
