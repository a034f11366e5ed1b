"""Random commands, interruptions and reruns against a live app: every number agrees with the broker.

`BUSTRIAGE_NIGHTS=100 pytest -n 8` runs more seeds, and `-k "seed37-"` one of them.
"""

import json
import os
import re
import shlex
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random

import pytest
from azure.servicebus.exceptions import ServiceBusConnectionError

from bustriage.adapters.servicebus import private_calls
from bustriage.operations.changes.sending import CopySender
from bustriage.operations.changes.watcher import Watcher
from bustriage.policy import incidents
from tests.support.night import CENTRAL, MENDED, REJECTING, TENANTS, Fault, Night
from tests.support.operating import Desk, throttled

SEEDS = range(int(os.environ.get("BUSTRIAGE_NIGHTS", "3")))
CHANGES = 6
FATES = ("cleared", "failedAgain", "waiting", "notSeen")
OUTCOME = r": (\d+) cleared, (\d+) failed again, (\d+) still waiting, (\d+) not seen"
CATEGORY_LINE = r"^ +(\d+)  ((?:PERMANENT|TRANSIENT)_\w+|\([a-z ]+\))"


def numbers(pattern, text):
    found = re.search(pattern, text, re.MULTILINE)
    return found and tuple(map(int, found.groups()))


def added_up(pairs):
    total = Counter()
    for count, name in pairs:
        total[None if name.startswith("(") else name] += int(count)
    return total


def categories(held):
    return Counter(each.category for each in held)


def saved_in(file):
    rows = set(Path(file).read_text().splitlines()) if Path(file).exists() else ()
    rows = {(row["entity"], row["sequenceNumber"]): row for row in map(json.loads, rows)}
    return Counter(json.loads(row["body"]["text"])["order"] for row in rows.values())


def orders(bodies):
    return Counter(body["order"] for body in bodies)


class Operator:
    """Types commands, and believes nothing that they print."""

    def __init__(self, night, random):
        self.night, self.random = night, random
        self.keys = {}
        # By file: the orders that were discarded into it and are not back yet, and the printed undo.
        self.discarded, self.undo = {}, {}
        self.files = (f"saved-{number}.jsonl" for number in range(1000))
        self.target = [night.entity]
        if night.is_custom and self.maybe():
            self.target += ["--retry-queue", night.retry_queue]

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def work(self):
        reads = [self.status, self.find, self.groups, self.list_dead, self.list_waiting, self.export]
        for read in self.random.sample(reads, CHANGES):
            if self.maybe(0.7):
                tenant = self.random.choice(TENANTS)
                self.night.health[tenant] = self.random.choice([MENDED, MENDED, REJECTING, self.night.busy])
                self.night.story.append(f"{tenant} now fails with {self.night.health[tenant]}")
            states = {each.state for each in self.night.held()}
            changes = [self.resubmit] * 3 + [self.discard_dead] if "dead" in states else []
            changes += [self.release] * 2 + [self.discard_waiting] if "waiting" in states else []
            changes += [self.bring_back] * 3 if self.undo else []
            self.random.choice(changes or [self.resubmit])()
            self.count_every_message()
            read()

    def count_every_message(self):
        night = self.night
        done, held = night.completed(), Counter(each.order for each in night.held())
        assert not done - night.copies, "Completed too often"
        found = sum(self.discarded.values(), done + held)
        assert not night.copies.keys() - found.keys(), "Lost"
        assert not found - night.copies, "Multiplied"
        for file, gone in self.discarded.items():
            assert not gone - saved_in(file), "Discarded but not saved"

    def run(self, words, fault=None):
        run = self.night.command(words, fault)
        if run.code == 2 and re.search(r"(?i)pass (any )?--retry-queue", run.err):
            assert "--retry-queue" not in words
            assert self.night.is_custom
            assert not (run.sent or run.removed)
            words += ["--retry-queue", self.night.retry_queue]
            return self.run(words, fault)
        return run

    def parsed(self, kind, text):
        value = json.loads(text)
        for row in value if isinstance(value, list) else [value]:
            assert self.keys.setdefault(kind, list(row)) == list(row), "The keys changed"
        return value

    def selection(self, state):
        """Options, and the messages that they choose from some."""
        tenant, sign = self.random.choice(TENANTS), self.random.choice(["=", "!=", None, None])

        def choose(held):
            wanted = [each for each in held if not sign or (each.tenant == tenant) == (sign == "=")]
            return [each for each in wanted if each.state == state]

        return ["--where", f"body.tenant{sign}{tenant}"] if sign else [], choose

    def read(self, words, state):
        """The run, its JSON if that was asked for, and the messages that it should tell of."""
        (options, choose), as_json = self.selection(state), self.maybe()
        run = self.run([*words, *self.target, *options, *["--json"] * as_json])
        assert (run.code, run.sent, run.removed) == (0, {}, [])
        if waiting := numbers(r"(\d+) are waiting for a retry", run.out + run.err):
            assert waiting == (sum(each.state == "waiting" for each in run.before),)
        return run, self.parsed(words[1], run.out) if as_json else None, choose(run.before)

    def status(self):
        as_json = self.maybe()
        run = self.run(["status", *["--json"] * as_json])
        true = run.before
        states = Counter(each.state for each in true)
        if as_json:
            handlers = self.parsed("status", run.out)
            rows = [(each["entity"], each["active"], each["waiting"], each["dead"]) for each in handlers]
            causes = [(cause["count"], cause["category"]) for each in handlers for cause in each["causes"]]
        else:
            rows = re.findall(r"^(\S+) +(\d+) +(\d+) +(\d+) ", run.out, re.MULTILINE)
            causes = re.findall(CATEGORY_LINE, run.out, re.MULTILINE)
            assert numbers(r"Waiting: (\d+)\. Dead letters: (\d+)", run.out) == (
                states["waiting"],
                states["dead"],
            )
        totals = [sum(int(row[column]) for row in rows if row[0] != CENTRAL) for column in (1, 2, 3)]
        assert (run.code, totals) == (0, [0, states["waiting"], states["dead"]])
        assert added_up(causes) == categories(true)

    def find(self):
        text, as_json = self.random.choice([*TENANTS, *list(self.night.copies)[:3]]), self.maybe()
        run = self.run(["find", text, *["--json"] * as_json])
        true = [each for each in run.before if text in (each.order, each.tenant)]
        if as_json:
            found = self.parsed("find", run.out)
            counts = found["matched"], found["read"]
            rows = [(row["state"], row["messageId"]) for row in found["matches"]]
        else:
            counts = numbers(r"Found (\d+) in (\d+) messages", run.out)
            rows = re.findall(r"^(dead|waiting|active) .*?(order-\d+)", run.out, re.MULTILINE)
        assert (run.code, counts[0]) == (int(not true), len(true))
        assert counts[1] == len(run.before)
        assert Counter(rows) == Counter((each.state, each.order) for each in true)

    def groups(self):
        run, rows, true = self.read(["dlq", "groups"], "dead")
        if rows is None:
            pairs = re.findall(CATEGORY_LINE, run.out, re.MULTILINE)
            assert (numbers(r"Dead letters: (\d+)\. Groups: (\d+)", run.out) or (0, 0)) == (
                len(true),
                len(pairs),
            )
        else:
            pairs = [(row["count"], row["category"]) for row in rows]
            assert all(sum(row["histogram"]) == row["count"] for row in rows)
        assert added_up(pairs) == categories(true)

    def list_dead(self, command="dlq", state="dead"):
        run, rows, true = self.read([command, "list"], state)
        listed = re.findall(r"order-\d+", run.out) if rows is None else [row["messageId"] for row in rows]
        assert Counter(listed) == Counter(each.order for each in true)
        if rows is None:
            assert (numbers(r"(?:Dead letters|Waiting): (\d+)", run.err) or (0,)) == (len(true),)

    def list_waiting(self):
        self.list_dead("retries", "waiting")

    def export(self):
        file = next(self.files)
        run, report, true = self.read(["dlq", "export", "-o", file], "dead")
        count = (report["exported"],) if report else numbers(r"Exported: (\d+)", run.err) or (0,)
        assert (count, saved_in(file)) == ((len(true),), Counter(each.order for each in true))

    def resubmit(self):
        repair = ["--set", f"body.tenant={self.random.choice(TENANTS)}", "-o", next(self.files)]
        self.change(["dlq", "resubmit", *self.sending(), *(repair if self.maybe(0.3) else [])], "dead")

    def release(self):
        self.change(["retries", "release", *self.sending()], "waiting")

    def discard_dead(self):
        self.change(["dlq", "discard", "-o", next(self.files)], "dead")

    def discard_waiting(self):
        self.change(["retries", "discard", "-o", next(self.files)], "waiting")

    def bring_back(self):
        file = self.random.choice(sorted(self.undo))
        words = [*self.undo[file], *self.sending()]
        run = self.follow_through(words, lambda held: list(self.discarded[file].elements()))
        if not self.discarded[file]:
            del self.undo[file]
        else:
            assert run.code, "An undo left some in the file, and said nothing"

    def sending(self):
        canaries = ["--canary", str(self.random.randint(1, 3))] if self.maybe(0.4) else []
        timeouts = ["--canary-timeout", "4", "--wait-timeout", "4"] if self.night.holds_back else []
        return [*canaries, *["--wait"] * self.maybe(0.6), *timeouts]

    def change(self, words, state):
        options, choose = self.selection(state)
        limit = ["--limit", str(self.random.randint(2, 6))] if self.maybe() else []
        self.follow_through([*words[:2], *self.target, *words[2:], *options, *limit], choose)

    def fault(self, words):
        steps = ["removal"] if "discard" in words else ["send"] if "--from" in words else ["send", "removal"]
        kind = self.random.choice(["ctrl-c", "ctrl-c", "refusal", "lost-locks", "dropped-connection"])
        step = steps[0] if kind == "refusal" else self.random.choice(steps)
        is_possible = (kind, step) != ("refusal", "removal")
        return Fault(kind, step, self.random.randint(1, 3)) if is_possible and self.maybe(0.6) else None

    def follow_through(self, words, choose):
        """Runs a change, perhaps interrupted, and then does exactly what it advises."""
        words = [*words, "--yes", *["--json"] * self.maybe()]
        limit, removed, began = option(words, "--limit"), 0, len(self.night.log)
        for fault in (self.fault(words), None):
            run = self.run(words, fault)
            self.check_change(words, run, choose(run.before), began)
            removed += len(run.removed)
            if rest := numbers(r"Run it again with --limit (\d+)", run.err):
                words[words.index("--limit") + 1] = str(*rest)
            elif "Run the command again" not in run.err:
                break
            assert run.has_struck, "It stopped for no reason"
        assert limit is None or removed <= int(limit), "The advice moved more than the limit"
        return run

    def report(self, words, run):
        """The same facts from text and from JSON."""
        if "--json" in words:
            report = self.parsed("change", run.out)
            for name in ("canaries", "outcome"):
                report[name] = report[name] and tuple(report[name][fate] for fate in FATES)
            report["categories"] = added_up((count, name) for name, count in report["categories"].items())
            assert numbers(r": (\d+) from '", run.err) == (report["matched"],)
            return report
        (planned,) = numbers(r": (\d+) from '", run.out)
        moved, matched = numbers(r"^(?:Sent|Discarded) (\d+) of (\d+)\.", run.out) or (0, 0)
        plan = re.split(r"^(?:Sent|Discarded) ", run.out, flags=re.MULTILINE)[0]
        assert planned == matched
        return {
            "matched": matched,
            "moved": moved,
            "noLongerWaiting": (numbers(r"(\d+) were no longer waiting", run.out) or (0,))[0],
            "categories": added_up(re.findall(CATEGORY_LINE, plan, re.MULTILINE)),
            "canaries": numbers(f"Canaries{OUTCOME}", run.out),
            "outcome": numbers(f"Outcome{OUTCOME}", run.out),
            "problems": re.findall(r"^(?!Watching|Sent \d|Discarded \d|Starting|Passing).+", run.err, re.M),
        }

    def check_change(self, words, run, chosen, began):
        report, file = self.report(words, run), option(words, "--from")
        moved, kind = report["moved"], run.fault.kind if run.has_struck else None
        self.keep_track_of_files(words, run)

        matched = min(len(chosen), int(option(words, "--limit") or len(chosen)))
        assert report["matched"] == matched == sum(report["categories"].values()), "Untrue plan"
        if not file:
            assert report["categories"] <= categories(chosen), "Untrue plan"
            assert orders(run.removed) <= Counter(each.order for each in chosen), "Took the wrong ones"
        really = len(run.sent if file else run.removed)
        if kind == "dropped-connection" and report["problems"]:
            # It cannot know of a change whose answer never came.
            assert moved <= really, "Untrue count"
        else:
            assert (moved, report["noLongerWaiting"]) == (really, 0), "Untrue count"
        if "discard" not in words:
            assert orders(run.removed) <= orders(run.sent.values()), "Removed but not sent"
        assert moved == matched or report["problems"], "It left some, and said nothing"
        assert kind or not report["problems"] or "--canary" in words, "It stopped for no reason"

        self.check_fates(words, run, report, began)
        outcome = report["outcome"]
        has_failed = bool(report["problems"] or (outcome and outcome[0] < moved))
        assert run.code == (130 if has_failed and kind == "ctrl-c" else has_failed), "Untrue exit code"

    def check_fates(self, words, run, report, began):
        calls = self.night.log[began:]
        is_certain = not (run.has_struck or self.night.holds_back)
        if not self.night.holds_back:
            assert orders(run.accepted) <= orders(body for body, _ in calls), "Sent but never handled"
        failures = {json.dumps(body): bool(failure) for body, failure in calls}
        # In the order of sending. A repeat that the broker dropped was handled in an earlier run.
        failed = [failures.get(json.dumps(body)) for body in run.sent.values()]
        canaries, outcome, moved = report["canaries"], report["outcome"], report["moved"]
        for counts in filter(None, (canaries, outcome)):
            true = Counter(failed[: sum(counts)])
            assert counts[0] <= true[False], "Untrue successes"
            assert counts[1] <= true[True], "Untrue failures"
        if outcome:
            assert sum(outcome) == moved, "Untrue outcome"
            assert not (is_certain and outcome[2]), "It did not wait"
            assert not (is_certain and outcome[3]) or self.night.is_custom, "It did not see"
        assert bool(outcome) == ("--wait" in words and report["matched"] > 0)
        if canaries:
            assert sum(canaries) <= moved
            assert sum(canaries) == moved or not any(failed[: sum(canaries)]), "Went past a failed canary"
        assert canaries or run.has_struck or not (moved and "--canary" in words)
        if said := numbers(r"(\d+) of (\d+) canaries failed again", run.err):
            assert said[0] == canaries[1]
            assert said[1] == sum(canaries)
        if said := numbers(r"(\d+) of the first (\d+) failed again", run.err):
            assert said[0] <= failed.count(True)
            assert said[1] == moved

    def keep_track_of_files(self, words, run):
        if file := option(words, "--from"):
            assert orders(run.accepted) <= self.discarded[file], "An undo sent some twice"
            self.discarded[file] -= orders(run.accepted)
        elif "discard" in words and run.removed:
            file = option(words, "-o")
            self.discarded[file] = self.discarded.get(file, Counter()) + orders(run.removed)
            if "--json" in words:
                assert json.loads(run.out)["file"] == file, "It did not say where they are"
                self.undo[file] = ["dlq", "resubmit", *self.target, "--from", file]
            else:
                assert "To send them back" in run.out, "It did not say where they are"
                self.undo[file] = shlex.split(re.search(r"To send them back: bustriage (.*)", run.out)[1])
        elif "--set" in words:
            assert orders(run.removed) <= saved_in(option(words, "-o")), "Changed but not saved"


def option(words, name):
    return words[words.index(name) + 1] if name in words else None


@pytest.fixture
def on_call(monkeypatch, tmp_path):
    def on_call(seed, work, **fixed):
        night = Night(random := Random(seed), **fixed)
        try:
            with night.live(monkeypatch):
                work(Operator(night, random))
        except BaseException as error:
            error.add_note("\n".join([f"Seed {seed}:", *night.story]))
            raise

    # The app is not in this folder.
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    # An incident calls the handler when it chooses, so the broker would never stand still.
    monkeypatch.setattr(incidents, "SEVERAL", 10**6)
    return on_call


@pytest.mark.parametrize("seed", SEEDS, ids="seed{}-".format)
def test_every_number_is_true(on_call, seed):
    on_call(seed, Operator.work)


async def _never_look(self, handler, missing, gaps):
    for sent in missing:
        sent.fate, sent.is_followed = type(sent.fate).CLEARED, False


def _count_twice(self, copy):
    self.job.tally.moved += 2


@pytest.mark.parametrize(
    ("owner", "name", "lie", "complaint"),
    [
        (Watcher, "_look_among_the_dead", _never_look, "Untrue successes"),
        (CopySender, "count", _count_twice, "Untrue count"),
    ],
)
def test_a_lie_is_noticed(on_call, monkeypatch, owner, name, lie, complaint):
    def resubmit_and_wait(operator):
        operator.fault = lambda words: None
        words = ["dlq", "resubmit", *operator.target, "--wait"]
        operator.follow_through(words, lambda held: [each for each in held if each.state == "dead"])

    monkeypatch.setattr(owner, name, lie)
    with pytest.raises(AssertionError, match=complaint) as failure:
        on_call(0, resubmit_and_wait)
    assert re.search(r"(?s)Seed 0:.*\$ bustriage dlq resubmit", failure.value.__notes__[0])


@pytest.mark.parametrize(
    "command", [["discard", "-o", "saved.jsonl"], ["release"]], ids=["discard", "release"]
)
def test_a_cancel_whose_answer_never_came(on_call, command):
    def work(operator):
        words = ["retries", *command, "orders", "--yes"]
        run = operator.run(words, Fault("dropped-connection", "removal", 1))
        assert "release" in command or saved_in("saved.jsonl") == orders(run.removed), "Lost"
        assert not re.search(r"\d were no longer waiting\.", run.out)
        assert "release" in command or "1 more is saved, and may be gone" in run.err

    on_call(0, work, is_subscription=False, is_custom=False)


def test_a_resubmit_whose_removal_had_no_answer_says_that_one_more_was_sent(monkeypatch):
    async def no_answer(*_):
        raise ServiceBusConnectionError(message="The connection was closed")

    with ExitStack() as stack:
        desk = Desk(stack, monkeypatch, running=False)
        desk.bury(3)
        monkeypatch.setattr(private_calls, "settle", no_answer)
        result = desk.run("dlq resubmit jobs --yes", code=1)
        assert len(desk.retry) == 1 and "Sent 0 of 3" in result.stdout
        assert "1 more was sent, and its letter may still be there" in result.stderr


def test_status_says_when_an_empty_queue_may_be_a_retry_queue(monkeypatch):
    with ExitStack() as stack:
        desk = Desk(stack, monkeypatch, retry_queue="later")
        assert "Another queue here may be the retry queue of jobs" in desk.run("status").stdout
        desk.fault = throttled
        desk.feed(1)
        assert "later" not in (output := desk.run("status").stdout) and "may be" not in output


def test_status_counts_what_waits_on_a_custom_retry_queue(on_call):
    on_call(0, Operator.status, is_custom=True, forwards=False)


def test_letters_that_died_again_on_a_custom_retry_queue_are_not_denied(on_call):
    def work(operator):
        operator.night.command(["dlq", "resubmit", "orders", "--yes"])
        run = operator.night.command(["dlq", "list", "orders"])
        assert "order-" in run.out

    on_call(0, work, is_subscription=False, is_custom=True, forwards=False)


def test_find_counts_a_forwarded_letter_once(on_call):
    on_call(0, Operator.find, is_custom=False, forwards=True)
