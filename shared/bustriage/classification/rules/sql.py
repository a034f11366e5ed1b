"""Database drivers, known by the exception names that the Python DB-API gives them."""

import re

from bustriage.classification.categories import Category
from bustriage.classification.evidence import Finding, Raised, Rules

PHRASES = {
    "deadlock": Category.TRANSIENT_RESOURCE,
    "lock wait timeout": Category.TRANSIENT_RESOURCE,
    "database is locked": Category.TRANSIENT_RESOURCE,
    "connection refused": Category.TRANSIENT_NETWORK,
    "cannot connect": Category.TRANSIENT_NETWORK,
    "duplicate key": Category.PERMANENT_VALIDATION,
    "foreign key constraint": Category.PERMANENT_VALIDATION,
    "unique constraint": Category.PERMANENT_VALIDATION,
    "syntax error": Category.PERMANENT_VALIDATION,
    "access denied": Category.PERMANENT_AUTHORIZATION,
    "permission denied": Category.PERMANENT_AUTHORIZATION,
}
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_PHRASE = re.compile("|".join(PHRASES))


def _by_phrase(raised: Raised) -> Finding | None:
    # Quoted text and later lines hold user data, which must not decide.
    match = _PHRASE.search(_QUOTED.sub("", raised.text.partition("\n")[0]).lower())
    return Finding(PHRASES[match[0]], f"sql-text:{match[0]}") if match else None


RULES: Rules = {
    f"*.{name}": _by_phrase
    for name in ("DatabaseError", "OperationalError", "IntegrityError", "ProgrammingError", "InterfaceError")
}
