"""`Resources`: which provider a parameter gets its value from."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Any, NamedTuple

from bustriage.handlers.context import Context
from bustriage.handlers.functions.inspection import CONTEXT_NAMES, VARIADIC, parameters_to_pass, resolved
from bustriage.handlers.resources.provider import Provider, key_of, type_name
from bustriage.policy.policy import ConfigurationError


class Need(NamedTuple):
    """Stands among a call's arguments until its resource is open."""

    key: object


class Resources:
    """They may be declared in any order, so nothing is looked up before the host indexes the app."""

    def __init__(self) -> None:
        self.providers: dict[object, Provider] = {}
        self.arounds: list[Provider] = []
        # The types that some handlers get from their inbox or their batch.
        self.lent: set[object] = set()
        self._needs: dict[Provider, Mapping[str, Need]] = {}

    def add(self, provider: Provider) -> None:
        if other := self.providers.get(key := provider.provided_type()):
            raise ConfigurationError(
                f"Resources {other.name} and {provider.name} both provide {type_name(key)}. Tell them apart "
                f"as in Annotated[{type_name(key)}, '{provider.name}'], there and on the parameters"
            )
        self.providers[key] = provider

    def add_around(self, provider: Provider) -> None:
        if not provider.yields:
            raise ConfigurationError(f"around {provider.name} must yield once, where the handler is to run")
        self.arounds.append(provider)

    def need_for(self, function: Callable[..., Any], parameter: Parameter) -> Need | None:
        with suppress(NameError):
            key = key_of(resolved(function, parameter.annotation))
            if key in self.providers or key in self.lent or key is Context:
                return Need(key)
        return None

    def keywords_for(
        self, function: Callable[..., Any], who: str, passed: Collection[str] = ()
    ) -> dict[str, Need]:
        """For each parameter but those that are `passed` anyway."""
        needs = {}
        for parameter in parameters_to_pass(function):
            if parameter.name in passed or parameter.kind in VARIADIC:
                continue
            if need := self.need_for(function, parameter):
                needs[parameter.name] = need
            elif parameter.default is Parameter.empty:
                if parameter.name not in CONTEXT_NAMES:
                    raise self.nothing_provides(parameter, who)
                needs[parameter.name] = Need(Context)
        return needs

    def needs_of(self, provider: Provider) -> Mapping[str, Need]:
        if provider not in self._needs:
            self._needs[provider] = self.keywords_for(provider.function, f"Resource {provider.name}")
        return self._needs[provider]

    def reached_by(self, needs: Iterable[Need], lent: Collection[object] = ()) -> list[object]:
        """Every type that a call with these needs gets, also through its resources and `around`."""
        pending = [*needs, *(need for each in self.arounds for need in self.needs_of(each).values())]
        for need in pending:
            if need.key not in lent and (provider := self.providers.get(need.key)):
                pending += (each for each in self.needs_of(provider).values() if each not in pending)
        return [need.key for need in pending]

    def refuse_unprovided(self, who: str, needs: Iterable[Need], lent: Collection[object] = ()) -> None:
        for key in self.reached_by(needs, lent):
            if key in self.lent and key not in lent and key not in self.providers:
                raise ConfigurationError(
                    f"{who}: nothing provides {type_name(key)}. It is only for the handlers that have "
                    "inbox= or batch=True, and not for hooks. Declare a @triage.resource for the others"
                )

    def check(self) -> None:
        checked: set[Provider] = set()

        def visit(*path: Provider) -> None:
            if (provider := path[-1]) in path[:-1]:
                circle = " -> ".join(each.name for each in path[path.index(provider) :])
                raise ConfigurationError(
                    f"Resources ask for each other: {circle}. Remove one of the parameters"
                )
            for name, need in () if provider in checked else self.needs_of(provider).items():
                other = self.providers.get(need.key)
                if provider.is_shared and not (other and other.is_shared):
                    raise ConfigurationError(
                        f"Resource {provider.name} is shared, so it would outlive '{name}', which belongs to "
                        "one call. Remove that parameter or shared=True"
                    )
                if other:
                    visit(*path, other)
            checked.add(provider)

        for each in (*self.providers.values(), *self.arounds):
            visit(each)

    def nothing_provides(self, parameter: Parameter, who: str) -> ConfigurationError:
        written = parameter.annotation
        shown = written if isinstance(written, str) else inspect.formatannotation(written)
        wanted = parameter.name if written is Parameter.empty else f"{parameter.name}: {shown}"
        return ConfigurationError(
            f"{who}: nothing provides '{wanted}'. Annotate it with Context, or with the type of a "
            "@triage.resource, imported at run time. The resources are: "
            + (", ".join(map(type_name, self.providers)) or "none")
        )
