"""An inbox and outbox in the service's own database, so that a message takes effect once."""

try:
    from bustriage.sql.inbox import Inbox
except ModuleNotFoundError as error:
    error.add_note("bustriage.sql needs its extra: install bustriage[sql]")
    raise

__all__ = ["Inbox"]
