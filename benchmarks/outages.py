"""Outages and bugs under default settings, beside other ways to handle a failure."""

import logging
from collections.abc import Callable
from functools import partial

from benchmarks import peers, workloads
from benchmarks.workloads import Run, Workload

# The libraries run over real AMQP. They treat each message alone, so a tenth of the traffic shows the same.
PEER_EVERY = 10
CONTESTANTS: dict[str, Callable[[Workload], Run]] = {
    "bustriage": workloads.with_bustriage,
    "always abandon": workloads.with_always_abandon,
    "FastStream": partial(peers.with_peer, peers.faststream, every=PEER_EVERY),
    "Boilermaker": partial(peers.with_peer, peers.boilermaker, every=PEER_EVERY),
}


def main() -> None:
    logging.disable()
    for workload in (
        workloads.OUTAGE,
        workloads.LONG_OUTAGE,
        workloads.PARTIAL,
        workloads.FLAKY,
        workloads.BUG,
    ):
        print(workload.name)
        for name, play in CONTESTANTS.items():
            run = play(workload)
            print(
                f"  {name:15} dead-lettered {run.dead_letters * run.every / workload.trouble_seconds:6.1%}"
                f"  calls/message in trouble {run.calls_per_message_in_trouble:5.2f}"
                f"  calls/failing message {run.calls_per_failing_message:5.2f}"
                f"  cleared in {run.minutes_to_clear:4.1f} min"
                f"  others delayed {run.healthy_messages_delayed:5}"
                f"  operations/message {run.operations_per_message:5.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
