"""`dlq groups`."""

import math
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

import typer

from bustriage.cli.connecting import connecting_command
from bustriage.cli.dlq.request import Request
from bustriage.cli.terminal import out, print_json, short_time, wrapped
from bustriage.messages.state import timestamp
from bustriage.operations.letters.fields import Field
from bustriage.operations.letters.groups import Group, Grouping

_BARS = 12
_DEPENDENCIES_SHOWN = 3
_GROUPS_SHOWN = 50
_HEIGHTS = "·▁▂▃▄▅▆▇█"


@connecting_command
def groups(
    request: Request,
    entity: Annotated[
        str | None, typer.Argument(metavar="[ENTITY]", help="By default, every handler.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Split each cause by this field's value.")
    ] = None,
) -> None:
    """Count dead letters by cause, largest group first."""
    by_source = defaultdict[str, Grouping](partial(Grouping, Field.parse(by, "by") if by else None))
    search = request.search(entity, "dead", lambda letter: by_source[letter.source].add(letter), of_many=True)
    found = [(source, each) for source, grouping in by_source.items() for each in grouping.groups()]
    found.sort(key=lambda pair: pair[1].rank)
    start = min((each.first_seen for _, each in found), default=datetime.now(UTC))
    end = max((each.last_seen for _, each in found), default=start)
    if request.as_json:
        print_json([{"entity": source} | _group_row(each, start, end) for source, each in found])
        request.finish(search)
        return
    for source, each in found[:_GROUPS_SHOWN]:
        _print_group(
            each, each.histogram(start, end, _BARS), None if [entity] == [*by_source] else source, by
        )
    rest = f" The largest {_GROUPS_SHOWN} are shown; --json prints all." if found[_GROUPS_SHOWN:] else ""
    request.finish(search, f"Dead letters: {search.matched:,}. Groups: {len(found):,}.{rest}", out.print)


def _print_group(group: Group, histogram: list[int], source: str | None, by: str | None) -> None:
    bars = "".join(_HEIGHTS[math.ceil(count / max(histogram) * 8)] for count in histogram)
    name = "  ".join(dict.fromkeys([group.category, group.fingerprint]))
    out.print(wrapped(f"{group.count:>7,}  {name}", hang=9), style="bold")
    for line in (
        source and f"Entity: {source}",
        by and f"{by}: {group.value or '(none)'}",
        f"{bars}  {short_time(group.first_seen)} to {short_time(group.last_seen)} UTC",
        _dependency_line(group),
        group.sample_error,
        *group.notes,
        group.resolution,
    ):
        if line:
            typer.echo(wrapped(line, indent=9, hang=0))


def _dependency_line(group: Group) -> str | None:
    if len(group.dependencies) <= 1:
        return group.dependency and f"Dependency: {group.dependency}"
    shown = group.dependencies.most_common(_DEPENDENCIES_SHOWN)
    names = ", ".join(f"{name} ({count:,})" for name, count in shown)
    return f"Dependencies: {names}" + (" and more" if len(group.dependencies) > len(shown) else "")


def _group_row(group: Group, start: datetime, end: datetime) -> dict[str, Any]:
    return {
        "fingerprint": group.fingerprint,
        "category": group.category,
        "dependency": group.dependency,
        "dependencies": group.dependencies,
        "value": group.value,
        "count": group.count,
        "firstSeen": timestamp(group.first_seen),
        "lastSeen": timestamp(group.last_seen),
        "histogram": group.histogram(start, end, _BARS),
        "sampleError": group.sample_error,
        "stopReasons": group.stop_reasons,
        "resolution": group.resolution,
    }
