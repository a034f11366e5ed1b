"""The text in the app's own source. It is the same for every message, so it is not data."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType

from bustriage.redaction.values.source_strings import Scope, scopes_in

# bustriage may lie among the app's own folders.
_LIBRARIES = sys.stdlib_module_names | {"bustriage"}
_TEST_MODULE = re.compile(r"(?:^|\.)(?:tests?\.|test_|conftest$)")


def own_wording(text: str, is_name: Callable[[str], bool]) -> Iterator[str]:
    """The pieces of it that stand in `text`. `is_name` knows the names in the message."""
    app, tests = list[Scope](), list[Scope]()
    for name, file in _own_modules():
        (tests if _TEST_MODULE.search(name) else app).extend(scopes_in(file))

    # Code that mentions a name may translate it. A test mentions it for another reason: to send it.
    @cache
    def app_may_translate() -> bool:
        return any(is_name(word) for scope in app for word in scope.mentions)

    for scopes in (app, tests):
        for scope in scopes:
            yield from (piece for piece in scope.sentences if piece in text)
            labels = {piece for piece in scope.labels if piece in text}
            if labels and not any(map(is_name, scope.mentions)):
                if scopes is app and not scope.makes_an_error:
                    labels -= (scope.labels if app_may_translate() else scope.listed) - _quoted(scope, app)
                yield from labels


def is_own_key(word: str) -> bool:
    return any(word in scope.keys for _, file in _own_modules() for scope in scopes_in(file))


def _quoted(scope: Scope, app: list[Scope]) -> set[str]:
    """Its constants that an error is made of. No message chooses among those."""
    references = {each for other in app for each in other.quoted}
    return {label for each in references.intersection(scope.constants) for label in scope.constants[each]}


def _own_modules() -> Iterator[tuple[str, str]]:
    """The name and file of each that is loaded and no library, or is one that words errors for bustriage."""
    for name, module in sys.modules.copy().items():
        # Reading an attribute would load a lazy module.
        names = vars(module) if type(module) is ModuleType else {}
        file = str(names.get("__file__"))
        is_library = "-packages" in file or name.partition(".")[0] in _LIBRARIES
        if file.endswith(".py") and (not is_library or "MessageProcessingError" in names):
            yield name, file
