"""A command that dies after any change to the broker loses nothing, and a rerun repeats nothing."""

import asyncio
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from bustriage.messages.message import Message
from bustriage.operations.changes.release import Release
from bustriage.operations.changes.repairs.repair import Repair
from bustriage.operations.changes.resubmit import Resubmit
from bustriage.operations.changes.resubmit_export import ResubmitExport
from bustriage.operations.letters import export
from bustriage.sandbox.entity import BrokerError, Refusal
from tests.support.bus import MovableBroker
from tests.support.operating import add_handler, bodies, bury, export_to, operating

BODIES = [b'{"id": 1, "n": 0}', b'{"id": 2, "n": 0}']
REPAIRED = [b'{"id": 1, "n": 7}', b'{"id": 2, "n": 7}']


class DeadlyBroker(MovableBroker):
    """Makes an entity's last allowed change, but answers neither it nor any later one."""

    def __init__(self):
        super().__init__()
        self.allowed, self.changes = {}, Counter()

    def _change(self, path, make):
        name = path.partition(".")[0].partition("/")[0]
        if name not in self.allowed:
            return make()
        self.changes[name] += 1
        result = make() if self.changes[name] <= self.allowed[name] else None
        if self.changes[name] >= self.allowed[name]:
            raise BrokerError(Refusal.FORBIDDEN, "The command is dead")
        return result

    def send(self, path, *rest):
        return self._change(path, lambda: MovableBroker.send(self, path, *rest))

    def cancel_scheduled(self, entity, number):
        self._change(entity.path, lambda: MovableBroker.cancel_scheduled(self, entity, number))

    def complete(self, token):
        self._change(self._locked(token)[0].path, lambda: MovableBroker.complete(self, token))


@pytest.mark.parametrize(("command", "changes"), [("release", 4), ("set", 4), ("export", 2)])
def test_a_kill_at_any_point(command, changes, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    broker = DeadlyBroker()

    async def killed_and_rerun(operations, point):
        queue, retry = broker.entity(f"q{point}"), broker.entity(f"q{point}.retry")
        location, file = await operations.locate(queue.path), Path(f"{point}.jsonl")
        if command == "export":
            await export_to(file, operations, location)

        async def run():
            repair = Repair.parse(["body.n=7"])
            plans = {
                "release": Release(location=location),
                "set": Resubmit(location=location, change=repair, file=file),
                "export": ResubmitExport(location=location, change=repair, export_file=file),
            }
            return await operations.carry_out(await operations.plan(plans[command]))

        broker.allowed[queue.path] = point
        assert (await run()).problems
        del broker.allowed[queue.path]
        for token in filter(None, [stored.lock_token for stored in queue.dead_letters]):
            broker.lose_lock(token)
        assert (await run()).problems == []
        assert bodies(retry) == (BODIES if command == "release" else REPAIRED)
        assert not any(stored.is_scheduled for stored in retry)
        if command == "set":
            assert len(queue.dead_letters) == 0
            assert {letter.message.body for letter in export.read(file, pytest.fail)} == set(BODIES)

    async def work():
        for point in range(changes + 1):
            queue, retry = add_handler(broker, f"q{point}")
            bury(broker, queue, *BODIES)
            for body in BODIES if command == "release" else ():
                broker.send(retry.path, Message(body=body, scheduled_at=broker.now() + timedelta(hours=1)))
        async with operating(broker, monkeypatch) as operations:
            await asyncio.gather(*(killed_and_rerun(operations, point) for point in range(changes + 1)))

    asyncio.run(work())
