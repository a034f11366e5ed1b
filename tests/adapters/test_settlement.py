import asyncio

from azurefunctions.extensions.bindings.protos import settlement_pb2
from hypothesis import given
from hypothesis import strategies as st

from bustriage.adapters.functions.settlement import HostSettler
from tests.support.worker import decode_map

texts = st.text(min_size=1) | st.text(min_size=1, max_size=3).map(lambda text: text * 6000)
values = texts | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)


class Recording(HostSettler):
    async def _call(self, method, request):
        self.request = request


@given(reason=texts, description=texts, properties=st.dictionaries(st.text(), values, max_size=4))
def test_dead_letter_bytes_equal_those_of_microsofts_classes(reason, description, properties):
    settler = Recording()
    asyncio.run(settler.dead_letter("token", reason, description, properties))
    encoded = settlement_pb2.DeadletterRequest.FromString(settler.request).propertiesToModify
    expected = settlement_pb2.DeadletterRequest(
        locktoken="token",
        propertiesToModify=encoded,
        deadletterReason={"value": reason},
        deadletterErrorDescription={"value": description},
    )
    assert settler.request == expected.SerializeToString()
    assert decode_map(encoded) == properties


def test_an_empty_reason_and_description_are_left_out_as_microsofts_binding_leaves_them():
    settler = Recording()
    asyncio.run(settler.dead_letter("token", "", "", {}))
    assert settler.request == settlement_pb2.DeadletterRequest(locktoken="token").SerializeToString()
