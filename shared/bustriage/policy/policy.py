"""`Policy`: how often and how patiently a handler retries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from typing import Any, Self

from bustriage.classification.categories import Category
from bustriage.classification.search import OwnRules
from bustriage.classification.statuses import TRANSIENT_STATUSES

LONGEST = timedelta(days=365)
MAX_COUNT = 10_000


class ConfigurationError(ValueError):
    """A policy, app setting or handler that cannot work. Raised at start-up."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Retry settings for a service or for one handler.

    A handler's policy changes only the options it names, and its rules run before the service's.
    """

    max_attempts: int = 10
    """Attempts in all, the first included."""
    base_delay: timedelta = timedelta(seconds=10)
    """The longest first wait. It doubles with each attempt; the real wait is random below it."""
    max_delay: timedelta = timedelta(minutes=15)
    """Where the doubling stops."""
    min_retry_window: timedelta = timedelta(minutes=45)
    """The last attempt comes no sooner than this after the first failure, however few attempts there are."""
    max_retry_after: timedelta = timedelta(days=1)
    """A longer `Retry-After` counts as this long."""
    treat_unknown_as_transient: bool = True
    """False dead-letters `UNCLASSIFIED` errors at once."""
    transient_http_status_codes: Collection[int] = TRANSIENT_STATUSES
    """Replaces the default list. A default status that is left out fails at once."""
    rules: Mapping[Any, Category] = field(default_factory=dict, hash=False)
    """Exception type, or predicate on the exception, to category. The first match decides."""
    max_postponement: timedelta = timedelta(hours=6)
    """How long the circuit breaker may hold a message back in an outage. Zero turns the breaker off."""
    detect_bugs: bool = True
    """Dead-letter after two attempts when an HTTP 500 or unknown error has proved to be a bug."""
    poll_deadline: timedelta = timedelta(days=1)
    """A job that still asks to be polled this long after it first did is dead-lettered."""
    schedule_timeout: timedelta = timedelta(seconds=30)
    """How long a delivery keeps trying an unavailable retry queue before it abandons."""
    max_delivery_count: int = 10
    """Must equal the entity's `maxDeliveryCount`, which a trigger cannot see."""

    def __new__(cls, **options: Any) -> Self:
        policy = super().__new__(cls)
        # Only the named options are laid over a service's policy.
        policy.__dict__["_named"] = frozenset(options)
        return policy

    def __post_init__(self) -> None:
        for option in fields(self):
            _check_range(option.name, getattr(self, option.name), option.type)
        for name in ("base_delay", "poll_deadline", "schedule_timeout"):
            _require(getattr(self, name) > timedelta(0), f"{name} must be more than zero")
        _require(
            self.base_delay <= self.max_delay,
            f"base_delay ({self.base_delay}) must not exceed max_delay ({self.max_delay})",
        )
        object.__setattr__(self, "transient_http_status_codes", _statuses(self.transient_http_status_codes))
        object.__setattr__(self, "rules", _rules(self.rules))

    @classmethod
    def hot(cls, **options: Any) -> Self:
        """For work that someone is waiting on: 100 ms doubling to 30 s, with no minimum window."""
        quick: dict[str, Any] = {
            "base_delay": timedelta(milliseconds=100),
            "max_delay": timedelta(seconds=30),
            "min_retry_window": timedelta(0),
        }
        return cls(**(quick | options))

    @property
    def own_rules(self) -> OwnRules:
        return tuple(self.rules.items())

    def over(self, service: "Policy") -> "Policy":
        """This policy's named options, with the rest taken from `service`."""
        named = {name: getattr(self, name) for name in self.__dict__["_named"]}
        inherited = {match: category for match, category in service.rules.items() if match not in self.rules}
        named["rules"] = {**self.rules, **inherited}
        return replace(service, **named)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ConfigurationError(problem)


def _check_range(name: str, value: object, kind: object) -> None:
    if kind is int:
        holds = type(value) is int and 1 <= value <= MAX_COUNT
        _require(holds, f"{name} must be a whole number from 1 to {MAX_COUNT}, not {value!r}")
    elif kind is timedelta:
        holds = isinstance(value, timedelta) and timedelta(0) <= value <= LONGEST
        _require(holds, f"{name} must be a timedelta from zero to {LONGEST.days} days, not {value!r}")
    elif kind is bool:
        _require(isinstance(value, bool), f"{name} must be True or False, not {value!r}")


def _statuses(given: Collection[int]) -> frozenset[int]:
    name = "transient_http_status_codes"
    _require(isinstance(given, Collection), f"{name} must be a collection of statuses")
    for status in given:
        _require(isinstance(status, int) and 300 <= status <= 599, f"{name}: {status!r} is no error status")
        _require(status not in (501, 505), f"{name} cannot include {status}, which never heals")
    return frozenset(given)


def _rules(given: Mapping[Any, Category]) -> dict[Any, Category]:
    try:
        rules = {matcher: Category(category) for matcher, category in dict(given).items()}
    except (TypeError, ValueError) as error:
        raise ConfigurationError(
            f"rules must map exception types or predicates to categories: {error}"
        ) from None
    for matcher in rules:
        usable = issubclass(matcher, BaseException) if isinstance(matcher, type) else callable(matcher)
        _require(usable, f"rules: {matcher!r} is neither an exception type nor a predicate")
    return rules
