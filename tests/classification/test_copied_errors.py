"""An error keeps its verdict when it is copied, as on its way back from a process pool."""

import pickle

import pytest

from bustriage import Category, HttpProcessingError, MessageProcessingError, classify


class OutOfStockError(MessageProcessingError):
    def __init__(self, sku):
        super().__init__(Category.PERMANENT_BUSINESS_RULE, f"No stock of {sku}", metadata={"sku": sku})


@pytest.mark.parametrize(
    "error",
    [
        MessageProcessingError(Category.PERMANENT_VALIDATION, "No such product"),
        OutOfStockError("AB-1"),
        HttpProcessingError.wrap(ConnectionRefusedError("refused"), "Call failed"),
    ],
    ids=["stated", "with its own arguments", "wrapped"],
)
def test_it_keeps_its_category_and_text(error):
    original, copy = classify(error), classify(pickle.loads(pickle.dumps(error)))
    assert (copy.category, copy.message, copy.metadata) == (
        original.category,
        original.message,
        original.metadata,
    )
