"""`Provider`: a user's function that makes a resource, or that wraps each call."""

import inspect
from collections.abc import Callable, Generator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from bustriage.handlers.context import Context
from bustriage.handlers.functions.inspection import as_written, is_generator, resolved
from bustriage.policy.policy import ConfigurationError


class Provider:
    def __init__(self, function: Callable[..., Any], *, is_shared: bool = False) -> None:
        written = as_written(function)
        self.function, self.is_shared = function, is_shared
        self.name: str = getattr(function, "__name__", written.__name__)
        # A decorator may make a sync function async.
        self.is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
            for each in (written, function)
        )
        self.yields = is_generator(function)

    def provided_type(self) -> object:
        if isinstance(self.function, type):
            return self.function
        try:
            returned = resolved(self.function, inspect.signature(self.function).return_annotation)
        except NameError as error:
            raise ConfigurationError(f"Resource {self.name}: import its type at run time ({error})") from None
        kind = key_of(next(iter(get_args(returned)), Any) if self.yields else returned)
        if kind in (Any, NoneType, Context, None) or (self.yields and get_origin(returned) is Annotated):
            raise ConfigurationError(
                f"Resource {self.name}: annotate the type that it provides, as in '-> Connection', or "
                "'-> Iterator[Connection]' if it yields"
            )
        if kind in (str, bytes, int, float, bool):
            name = type_name(kind)
            raise ConfigurationError(
                f"Resource {self.name} would fill every {name} parameter. Label it, as in "
                f"Annotated[{name}, '{self.name}'], there and on the parameters"
            )
        return kind

    def open(self, arguments: Mapping[str, object]) -> tuple[object, AbstractContextManager[Any]]:
        """The resource, and what closes it."""
        made = self.function(**arguments)
        if inspect.isgenerator(made) and self.yields:
            manager: Any = contextmanager(self._to_its_end)(made)
        else:
            # One that yields may already have contextlib's decorator.
            manager = made if self.yields else nullcontext(made)
        return manager.__enter__(), manager

    async def open_async(
        self, arguments: Mapping[str, object]
    ) -> tuple[object, AbstractAsyncContextManager[Any]]:
        made = self.function(**arguments)
        if inspect.isasyncgen(made):
            manager: Any = asynccontextmanager(lambda: made)()
        else:
            manager = made if self.yields else nullcontext(await awaited(made))
        return await manager.__aenter__(), manager

    def _to_its_end(self, made: Generator[object, Any, object]) -> Generator[object, None, None]:
        if inspect.iscoroutine((yield from made)):
            raise TypeError(
                f"Resource {self.name} returned a coroutine that never ran. Make it async, and await that"
            )


async def awaited(value: Any) -> object:
    """In case a provider's `await` was forgotten."""
    while inspect.iscoroutine(value):
        value = await value
    return value


def key_of(annotation: Any) -> object:
    """What a resource is found by: the annotation without `| None`. None if it cannot be a key."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()
    if len(members) == 2 and NoneType in members:
        return key_of(next(member for member in members if member is not NoneType))
    if type(annotation).__name__ == "TypeAliasType":
        return key_of(annotation.__value__)
    try:
        hash(annotation)
    except TypeError:
        return None
    return annotation


def type_name(key: object) -> str:
    return key.__qualname__ if isinstance(key, type) else str(key).replace("typing.", "")
