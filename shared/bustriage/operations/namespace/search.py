"""A selection applied to readings. It keeps what it went through, so that it can say what it missed."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from difflib import get_close_matches

from bustriage.classification.categories import Category
from bustriage.messages.json_text import BodyError
from bustriage.messages.sessions import PARKED, RECEIPT
from bustriage.operations.letters.causes import BROKER_REASONS, reason_shape, without_secrets
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.selection import Selection, category_names, fingerprint_names, id_names
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.problems import OperationError

_MAX_CATEGORIES = 200
_NAMED = 12
_KNOWN = {
    name.lower()
    for name in (*Category, *BROKER_REASONS, PARKED, RECEIPT, "(postponed)", "(polling)", "(no reason)")
}


class Search:
    def __init__(self, selection: Selection, may_take: Callable[[Letter], bool] = lambda _: True) -> None:
        """`may_take` sees every letter that is read, before the selection does."""
        self.selection, self._may_take = selection, may_take
        self.read = self.matched = 0
        # Bodies that a search could not look into, as they are damaged or too large.
        self.unopened = 0
        self._gaps: list[str] = []
        self._categories = Counter[str]()
        self._unseen_categories = set(selection.categories)
        self._unseen_fingerprints = set(selection.fingerprints)
        self._unseen_ids = set(selection.message_ids)
        self._unseen_fields = {condition.field for condition in selection.where}
        self._searches_bodies = selection.contains or any(
            field.root == "body" for field in self._unseen_fields
        )

    @property
    def is_full(self) -> bool:
        return self.matched == self.selection.limit

    async def through(self, reading: Reading) -> AsyncGenerator[Letter, None]:
        """The limit holds across calls."""
        if not self.is_full:
            async with aclosing(reading.letters()) as letters:
                async for letter in letters:
                    if self._may_take(letter) and self.takes(letter):
                        yield letter
                    if self.is_full:
                        break
            self._gaps += reading.gaps

    def takes(self, letter: Letter) -> bool:
        self.read += 1
        if self._unseen_fingerprints:
            self._unseen_fingerprints -= fingerprint_names(letter)
        if self._unseen_ids:
            self._unseen_ids -= id_names(letter)
        if self._unseen_fields:
            self._unseen_fields = {field for field in self._unseen_fields if not field.values(letter)}
        if self.selection.categories:
            self._unseen_categories -= category_names(letter)
            name = reason_shape(letter.category)
            if name in self._categories or len(self._categories) < _MAX_CATEGORIES:
                self._categories[name] += 1
        if self.selection.matches(letter):
            self.matched += 1
            return True
        if self._searches_bodies:
            try:
                _ = letter.body.content
            except BodyError:
                self.unopened += 1
        return False

    def refuse_mistyped_categories(self, *, only_near_misses: bool = False) -> None:
        """A change that is run again finds its category gone. Only a near miss is then a mistake."""
        names = [*_KNOWN, *(name.lower() for name in self._categories)]
        unknown = [
            n for n in self._unseen_categories - _KNOWN if not only_near_misses or get_close_matches(n, names)
        ]
        if unknown and self.read and not self.is_full:
            raise OperationError(
                f"No message has the category {_quoted(unknown)}. {self._categories_found()}"
            )

    def notes(self) -> list[str]:
        """Why the result may be smaller than was expected."""
        notes = list(self._gaps)
        if self.is_full:
            return [*notes, f"It stopped at the limit of {self.matched:,}, so there may be more."]
        if self.read and not self.matched:
            notes.append(f"The filters left out all {self.read:,}.")
        unseen = {
            "the id": self._unseen_ids,
            "the fingerprint": self._unseen_fingerprints,
            "the category": self._unseen_categories,
            "the field": {field.text for field in self._unseen_fields},
        }
        notes += (
            f"None has {what} {_quoted([*names])}." for what, names in unseen.items() if names and self.read
        )
        if self._unseen_categories and self.read:
            notes.append(self._categories_found())
        if self.unopened:
            notes.append(f"Bodies not searched, as their gzip is damaged or too large: {self.unopened:,}.")
        return notes

    def _categories_found(self) -> str:
        shown = self._categories.most_common(_NAMED)
        names = ", ".join(f"{without_secrets(name)} ({count:,})" for name, count in shown)
        return f"The categories there: {names}{' and more' if len(self._categories) > len(shown) else ''}."


def _quoted(names: list[str]) -> str:
    more = f" or {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(f"'{name}'" for name in sorted(names)[:_NAMED]) + more
