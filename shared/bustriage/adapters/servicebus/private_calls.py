"""Every use of azure-servicebus that is not part of its public interface."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal


def decoders() -> list[Any]:
    """The SDK's own table, by AMQP format code."""
    from azure.servicebus._pyamqp._decode import _DECODE_BY_CONSTRUCTOR

    return _DECODE_BY_CONSTRUCTOR


def set_base_url(admin: Any, url: str) -> None:
    """The SDK has no option for this: it always writes https."""
    admin._impl._client._base_url = url


def let_close_at_once(link: Any) -> None:
    """Closing otherwise waits up to a second for the task that keeps it alive. That task ends by itself."""
    with suppress(AttributeError):
        link._handler._keep_alive_thread = None


def open_for_peeking_only(receiver: Any) -> None:
    """A peek needs no receiving link, and an entity with sessions refuses one. The SDK always attaches it."""
    create = receiver._create_handler

    def create_without_link(auth: Any) -> None:
        create(auth)
        receiver._handler.client_ready_async = receiver._handler.auth_complete_async
        receiver._handler._keep_alive_interval = 0

    receiver._create_handler = create_without_link


def is_not_allowed(error: BaseException) -> bool:
    """The SDK has no class for this refusal."""
    return getattr(error, "_condition", None) == "amqp:not-allowed"


async def withdraw_credit(receiver: Any) -> None:
    """Credit that is left on a link would lock the next message that comes free."""
    with suppress(AttributeError):
        await receiver._handler._link.flow(link_credit=0)


async def renew_locks(receiver: Any, tokens: Sequence[object]) -> None:
    """The public call takes one lock, which is too slow to keep thousands alive."""
    await receiver._renew_locks(*tokens)


async def settle(receiver: Any, how: Literal["completed", "abandoned"], tokens: Sequence[object]) -> None:
    """Many in one request, through the SDK's retry wrapper, which turns AMQP errors into its public ones."""
    call = receiver._settle_message_via_mgmt_link
    await receiver._do_retryable_operation(call, settlement=how, lock_tokens=tokens)
