"""Finds a message's numbers and dates in text by what they are worth, however either writes them."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations
from time import gmtime, strftime

_MONTHS = (
    "jan|ene|gen f[eé][bv] m[aä]r|mrt a[pvb]r ma[yig]|mei jun|juin|giu jul|juil|lug aug|ao[uû]|ago se[pt]"
    " o[cktu]t nov d[eéi][cz]"
)
_MONTH = re.compile(f"(?i)({_MONTHS.replace(' ', ')|(')})")
_PART = rf"(\d{{1,4}}+(?![\d:])|(?:{_MONTHS.replace(' ', '|')})[^\W\d]{{0,7}}+)"
_GAP = r"(?:st|nd|rd|th|er)?[-/.,年月년월\s]{0,3}+(?:of |de )?"
_TIME = r"(?:(?:T|,? | at )?\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AP]M|Z|[+-]\d\d:?\d\d)?)?"
_COMPACT = r"(\d{8}|\d{6})(?:T?\d{4,6}Z?)?(?!\d)"
# A look-ahead, since a number before a date can make three parts too.
_DATE = re.compile(
    rf"(?i)(?=\d|\b[a-z]{{3,10}}+\W{{0,3}}+\d)(?<!\d)"
    rf"(?=((?:{_PART}{_GAP}{_PART}{_GAP}{_TIME} ?{_PART}[日일]?|{_COMPACT}){_TIME}))"
)
_UNIX_TIME = re.compile(r"\b(1?\d{9})(?:\d{3})?\b")
_GROUP = re.compile(r"\d{1,40}+(?:[.,'\u2019_]\d{1,40}+){0,12}+(?:[eE][+-]?\d{1,2}\b|[kKM]\b)?")
_BETWEEN_GROUPS = re.compile(r"[\s()/-]{1,3}")
_WHOLE = re.compile(r"\d+|\d{1,3}(?:[\s.,'\u2019_]\d{2,3})*[\s.,'\u2019_]\d{3}")
_NUMBER = re.compile(r"(\d.*?)(?:[.,](\d++))?(?:[eE]([+-]?\d\d?))?")
# Fields of a fixed-width record that touch: more digits than one number has, or many beside a letter.
_TOUCHING = re.compile(r"\d{14,}+|(?<=[A-Za-z])\d{7,}+|(?<!\d)\d{7,}+(?=[A-Za-z])")
# COBOL writes the last digit and the sign as one character: 0 to 9 if positive, and then if negative.
_SIGNED_DIGITS = "{ABCDEFGHI}JKLMNOPQR"
_SIGNED_DIGIT = re.compile(rf"(?<=\d{{6}})[{_SIGNED_DIGITS}]")
# So many digits that touch hold most figures by chance, so any is taken to be there.
_MOST_SEARCHED = 50_000
_MAX_GROUPS = 10
_LONG = 7  # digits, from which a number may be a phone's, a card's or an account's


class Figures:
    def __init__(self) -> None:
        self._values: list[str] = []

    def add(self, value: str) -> None:
        if _GROUP.search(value):
            self._values.append(value)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if not (self._values and _GROUP.search(text)):
            return
        yield from (date.span(1) for date in _DATE.finditer(text) if any(map(self._has_day, _days(date))))
        groups = list(_GROUP.finditer(text))
        for at, first in enumerate(groups):
            end = first.start()
            for last in groups[at : at + _MAX_GROUPS]:
                if last is not first and not _BETWEEN_GROUPS.fullmatch(text, end, last.start()):
                    break
                end = last.end()
                if self._has(text[first.start() : end], text[max(0, first.start() - 2) : first.start()]):
                    yield first.start(), end

    def _has_day(self, day: tuple[int, ...]) -> bool:
        compact = (
            f"{a:02}{b:02}{century}{c:02}" for a, b, c in permutations(day) for century in ("", 19, 20)
        )
        return day in self._dates or any(map(self._is_in_a_record, compact))

    def _has(self, written: str, before: str) -> bool:
        # Statuses and counts are short, and ORA-01400 is a code.
        if written.isdigit() and len(written) < (_LONG if re.fullmatch("[A-Z]-", before) else 4):
            return False
        if not self._long_numbers.isdisjoint(_endings(written, 4 if before.endswith("+") else 1)):
            return True
        digits, fewest = _digits_of(written), 5 if written.isdigit() else 4
        if not written.isdigit():
            # A record may hold an amount with fewer decimals.
            digits = digits[: max(len(digits.rstrip("0")), fewest)]
        if len(digits) >= fewest and self._is_in_a_record(digits):
            return True
        # Rounded or cut off, or exactly the same in cents or per cent.
        return any(
            self._has_near(amount, step) or self._has_near(amount * 100) or self._has_near(amount / 100)
            for amount, step in _readings(written)
        )

    def _is_in_a_record(self, digits: str) -> bool:
        return len(self._touching) > _MOST_SEARCHED or digits in self._touching

    def _has_near(self, amount: float, step: float = 0) -> bool:
        noise = amount * 1e-14
        at = bisect_left(self._amounts, amount - step / 2 - noise)
        return at < len(self._amounts) and self._amounts[at] < amount + max(step - noise, noise)

    @cached_property
    def _text(self) -> str:
        return "|".join(self._values)

    @cached_property
    def _amounts(self) -> list[float]:
        numbers = {*_GROUP.findall(self._text), *self._values}
        amounts = {amount for number in numbers if len(number) < 60 for amount, _ in _readings(number)}
        return sorted(amount for amount in amounts if amount >= 1000 or amount % 1)

    @cached_property
    def _long_numbers(self) -> set[str]:
        numbers = re.findall(r"\d[\d ()./-]{6,40}", self._text)
        return {ending for number in numbers for ending in _endings(number, 4)}

    @cached_property
    def _touching(self) -> str:
        # A letter stays after it, as that marks the digits as a record's.
        text = _SIGNED_DIGIT.sub(lambda last: f"{_SIGNED_DIGITS.index(last[0]) % 10}x", self._text)
        return " ".join(_TOUCHING.findall(text))

    @cached_property
    def _dates(self) -> set[tuple[int, ...]]:
        values = _UNIX_TIME.sub(lambda time: strftime("%Y-%m-%d", gmtime(int(time[1]))), self._text)
        return {day for date in _DATE.finditer(values) for day in _days(date)}


def _readings(written: str) -> Iterator[tuple[float, float]]:
    """What it may be worth, and the worth of its last digit. 1,234 has two readings."""
    if number := _NUMBER.fullmatch(written.lower().replace("k", "e3").replace("m", "e6")):
        whole, fraction, exponent = number.groups("")
        for digits, places in ((whole, len(fraction)), (f"{whole},{fraction}", 0)):
            if _WHOLE.fullmatch(digits):
                step = f"e{int(exponent or 0) - places}"
                yield float(re.sub(r"\D", "", whole) + fraction + step), float(f"1{step}")


def _digits_of(written: str) -> str:
    return re.sub(r"\D", "", written).lstrip("0")


def _endings(written: str, count: int) -> list[str]:
    """Its digits, then without each digit of what may be a country's code."""
    digits = _digits_of(written)
    return [digits[cut:] for cut in range(count) if len(digits) - cut >= _LONG]


def _days(date: re.Match[str]) -> set[tuple[int, ...]]:
    """Day, month and the year's last two digits, by size, so that their order does not matter."""
    splits = [date.group(2, 3, 4)]
    if run := date[5]:
        splits = [(run[:-4], run[-4:-2], run[-2:]), (run[:2], run[2:4], run[4:])]
    return {tuple(sorted(map(_number_of, parts))) for parts in splits}


def _number_of(part: str) -> int:
    return (month.lastindex or 0) if (month := _MONTH.match(part)) else int(part) % 100
