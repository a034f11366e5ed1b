import gc
import os
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import is_hypothesis_test, settings

from demo.server import Reply, serve
from tests.support.misbehaving import Servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"

# Without these, Azure's exporter calls outside hosts and the metadata address.
os.environ |= {
    "APPLICATIONINSIGHTS_STATSBEAT_DISABLED_ALL": "true",
    "APPLICATIONINSIGHTS_CONTROLPLANE_DISABLED": "true",
    "APPLICATIONINSIGHTS_SDKSTATS_DISABLED": "true",
    "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "otel",
    "PYTHON_ENABLE_OPENTELEMETRY": "",
}


@pytest.fixture(scope="session")
def http():
    """A server that answers `/<status>` with that status, and with the query as its headers."""

    def respond(request):
        return Reply(int(request.path.split("/")[1]), request.body or b"", request.query)

    with serve(respond) as url:
        yield url


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield Servers(stack)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def restored_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # Or every collection of garbage would walk through all the libraries that the tests import.
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(100_000, 50, 100)
        gc.enable()


_LONGEST_GROUPS = ("bicep", "sql", "browser-demo", "extractor", "outages", "browser-pages", "runbook")


def _group_of(item):
    return marker.args[0] if (marker := item.get_closest_marker("xdist_group")) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Spreads each file's tests over the run, so that those which wait run beside those which compute.

    A file with a fixture for the whole module needs an `xdist_group`, which keeps its tests together.
    The groups are spread too, the longest first, so that none is left running alone at the end.
    """
    for item in items:
        # Hypothesis looks through every imported module, once in each process that uses it.
        if is_hypothesis_test(item.obj) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("properties"))
    sizes, places = Counter(item.path for item in items), defaultdict(count)

    groups = list(dict.fromkeys([*_LONGEST_GROUPS, *filter(None, map(_group_of, items))]))

    def share_of_the_run_before(item):
        if group := _group_of(item):
            return 0.6 * groups.index(group) / len(groups)
        # These mostly wait for the SDK's links, and would leave the cores idle at the end.
        end = 0.92 if item.path.parent.name in ("cli", "operations") else 1
        return end * (next(places[item.path]) + 0.5) / sizes[item.path]

    items.sort(key=share_of_the_run_before)


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        terminalreporter.write_line(
            f"Skipped {len(skipped)} tests, which need Python 3.13 or a program that is not installed. "
            "On Debian or Ubuntu, .ci/run installs those and runs every test.",
            yellow=True,
        )
