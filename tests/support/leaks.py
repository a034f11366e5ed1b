"""Everything that a failure writes, for tests that look for a value in it."""

import logging

from bustriage import Category, MessageProcessingError
from tests.support import sandbox_for


def all_that_is_written(caplog, body, value, decode=None, ending="in ORD-17"):
    def fail(content: object if decode else bytes, *rest):
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, f"No account for {value} in ORD-17")

    caplog.set_level(logging.DEBUG)
    letter = sandbox_for(fail, decode=decode, on_dead_letter=fail).deliver("jobs", body).dead_letter
    assert f"No account for [redacted] {ending}" in letter.description
    return str([letter.description, letter.properties, *map(vars, caplog.records)])
