"""Only a sentence that the code can put into a joined list words its items, however well another fits."""

import textwrap

import pytest

from tests.classification.written_handlers import (
    COLLECTOR,
    PASSING_ON,
    of_two_explanations,
)

HANDLER = """
def handle(server, number):
    {before}
    reply = server.post("/check", {options})
    reject(list(reply.errors))
"""
UNRELATED = {
    "an unused function": {"top": 'def label(x): return f"the account {x}"'},
    "an unused constant": {"top": 'SUBJECT = "the account {}"'},
    "a log line": {"before": 'log.info("the account %s", number); log.info(f"the account {number}")'},
    "a function for the log": {
        "top": 'def label(x): return f"the account {x}"',
        "before": "log.info(label(number))",
    },
    "a part of the request": {"options": 'json={"subject": f"the account {number}"}'},
    "a variable for the request": {"before": 'subject = f"the account {number}"', "options": "data=subject"},
    "another list": {"before": 'notes = list(); notes.append(f"the account {number}")'},
    "another handler's list": {"top": 'def other(xs): reject([f"the account {x}" for x in xs])'},
    "another error": {"before": 'if not number: raise ValueError(f"the account {number}")'},
    "another error's class": {
        "top": """
class Unknown(MessageProcessingError):
    def __init__(self, x): super().__init__(Category.PERMANENT_NOT_FOUND, f"the account {x}")
""",
        "before": "if not number: raise Unknown(number)",
    },
    "a helper that is given the list too": {
        "top": "def trace(what): log.info(what)",
        "before": 'trace(server.errors); trace(f"the account {number}")',
    },
}
# Each has `{}` where the unrelated sentence goes.
KEPT_APART = {
    "as another result of a gather": """
async def label(number): return [{}]
async def check(server): return server.post("/check").errors
async def run(server, number):
    _, found = await asyncio.gather(label(number), check(server))
    return found
def handle(server, number): reject(asyncio.run(run(server, number)))
""",
    "in another place of a named tuple": """
class Outcome(typing.NamedTuple):
    found: list
    notes: list
def check(server, number): return Outcome(server.post("/check").errors, [{}])
def handle(server, number):
    found, notes = check(server, number)
    reject(found)
""",
    "in a tuple": """
def check(server, number): return server.errors, [{}]
def handle(server, number):
    found, warnings = check(server, number)
    reject(found)
""",
    "under another key": """
def check(server, number, report):
    report["notes"].extend([{}])
    report["errors"].extend(server.errors)
def handle(server, number):
    report = dict(errors=[], notes=[])
    check(server, number, report)
    reject(report.get("errors"))
""",
    "in another field": """
@dataclass
class Result:
    found: list
    warnings: list
def handle(server, number): reject(Result(server.errors, [{}]).found)
""",
    "in a request from a thread": """
def handle(server, number): reject(asyncio.run(asyncio.to_thread(server.post, [{}])).errors)
""",
    "in a request by a library's function": """
from httpx import post
def handle(server, number):
    reject((server if number else post("/check", json=[{}])).errors)
""",
    "in a request by the standard library": """
from urllib.request import Request, urlopen
def handle(server, number):
    reject((server if number else urlopen(Request("/check", data=[{}]))).errors)
""",
    "in another class's method of the same name": """
class Labels:
    def get(self, number): return [{}]
class Accounts:
    def get(self, server): return server.errors
class Service:
    def __init__(self, accounts: "Accounts", labels: Labels): self._accounts = accounts
    def check(self, server): return self._accounts.get(server)
def handle(server, number): reject(Service(Accounts(), Labels()).check(server))
""",
    "in another class's own method": """
class Mail:
    def lines(self, number): return [{}]
class Check:
    def lines(self, server): return server.errors
    def run(self, server): return self.lines(server)
def handle(server, number):
    log.info(Mail().lines(number))
    reject(Check().run(server))
""",
    "in another class's attribute of the same name": """
class Audit:
    def __init__(self, number): self.lines = [{}]
class Check:
    def __init__(self, server): self.lines = server.errors
def handle(server, number):
    log.info(Audit(number).lines)
    finish(Check(server))
def finish(check: Check): reject(check.lines)
""",
    "in an error that is not caught": """
def check(server, number):
    if not number: raise RuntimeError({})
    raise PermissionError(server.errors[0])
def handle(server, number):
    try: check(server, number)
    except OSError as error: found = [str(error)]
    reject(found)
""",
    "in an error outside the try": """
def charge(server): raise RuntimeError(server.errors[0])
def handle(server, number):
    if not number: raise ValueError({})
    try: charge(server)
    except Exception as error: found = [str(error)]
    reject(found)
""",
    "in an error of a method that the try does not call": """
class Account:
    def check(self, number):
        if not number: raise ValueError({})
        return number
    def charge(self, server, number): raise ValueError(server.errors[0])
def handle(server, number):
    number = Account().check(number)
    try: Account().charge(server, number)
    except ValueError as error: found = [str(error)]
    reject(found)
""",
    "in an error of a rule that is not in the table": """
def check(number):
    if not number: raise ValueError({})
def charge(server): raise ValueError(server.errors[0])
STEPS = [charge]
def handle(server, number):
    check(number)
    for step in STEPS:
        try: step(server)
        except ValueError as error: found = [str(error)]
    reject(found)
""",
    "in an error that is caught on the way": """
def check(number): raise KeyError({})
def charge(server, number):
    try: check(number)
    except KeyError: log.info("unknown")
    raise RuntimeError(server.errors[0])
def handle(server, number):
    try: charge(server, number)
    except Exception as error: found = [str(error)]
    reject(found)
""",
    "in an error that is not gathered": """
async def charge(server): raise RuntimeError(server.errors[0])
async def charge_all(server): return await asyncio.gather(charge(server), return_exceptions=True)
def handle(server, number):
    if not number: raise ValueError({})
    reject(map(str, asyncio.run(charge_all(server))))
""",
    "in the attribute of an object that is not read": """
class Audit:
    def __init__(self, number): self.errors = [{}]
def handle(server, number):
    audit = Audit(number)
    reject(server.errors)
""",
    "in a variable that is used again": """
def handle(server, number):
    text = [{}]
    log.info(text)
    found = []
    for each in server.errors:
        text = each.strip()
        found.append(text)
    reject(found)
""",
    "in an error that another except logs": """
def check(number): raise ValueError({})
def charge(server): raise ValueError(server.errors[0])
def handle(server, number):
    try: check(number)
    except ValueError as error: log.info(error)
    try: charge(server)
    except ValueError as error: found = [str(error)]
    reject(found)
""",
    "in another call of a helper": """
def tidy(texts): return [each.strip() for each in texts]
def handle(server, number):
    log.info(tidy([{}]))
    reject(tidy(server.errors))
""",
    "in a second collector": """
class Notes:
    def __init__(self, level=""): self.lines = []
    def note(self, texts): self.lines.extend(texts)
def handle(server, number):
    fatal = Notes()
    minor = Notes(level="minor")
    minor.note([{}])
    fatal.note(server.errors)
    reject(fatal.lines)
""",
    "in the attribute of a neighbour": """
class Audit:
    def __init__(self, number): self.errors = [{}]
class Service:
    def __init__(self, server, audit): self.server, self.audit = server, audit
    def check(self): return self.server.post("/check").errors
def handle(server, number):
    service = Service(server, Audit(number))
    reject(service.check())
""",
    "in an attribute that a function sets": """
class Audit: pass
def note(audit, number): audit.errors = [{}]
def handle(server, number):
    note(Audit(), number)
    reject(server.errors)
""",
    "in the method of an object that is not called": """
class Mail:
    def post(self, number): return [{}]
def handle(server, number):
    mail = Mail()
    log.info(mail.post(number))
    reject(server.post("/check").errors)
""",
    "in an error of another class's method of the same name": """
class Mail:
    def post(self, number): raise ValueError({})
class Accounts:
    def __init__(self, server): self.server = server
    def post(self, number): raise ValueError(self.server.errors[0])
def connect(server): return Accounts(server)
def check(client, number):
    try: client.post(number)
    except ValueError as error: return [str(error)]
def handle(server, number):
    if not number: Mail().post(number)
    reject(check(connect(server), number))
""",
    "in another list that the same helper fills": """
def note(into, texts): into.extend(texts)
def note_once(into, texts): note(into, [each for each in texts if each not in into])
def handle(server, number):
    fatal, minor = [], []
    note_once(minor, [{}])
    note_once(fatal, server.errors)
    reject(fatal)
""",
    "in another call of a helper that builds a list": """
def tidy(texts):
    kept = []
    for each in texts: kept.append(each.strip())
    return kept
def summary(texts): return sorted(tidy(texts))
def handle(server, number):
    log.info(summary([{}]))
    reject(summary(server.errors))
""",
    "in another record of the same class": """
@dataclass
class Result:
    lines: list
def handle(server, number):
    fatal = Result([])
    minor = Result([])
    minor.lines.extend([{}])
    fatal.lines.extend(server.errors)
    reject(fatal.lines)
""",
}
TWO_COLLECTORS = {
    "made with a variable": """
def handle(server, number):
    fatal = Notes(number)
    minor = Notes(number)
    minor.note([{}])
    fatal.note(server.errors)
    reject(fatal.lines)
""",
    "made with their lines": """
def handle(server, number):
    log.info(Notes(number, [{}]).all())
    reject(Notes(number, server.errors).all())
""",
    "passed to a function": """
def check(server, number, fatal, minor):
    minor.note([{}])
    fatal.note(server.errors)
def handle(server, number):
    fatal, minor = Notes(number), Notes(number)
    check(server, number, fatal, minor)
    fatal.finish()
""",
    "filled by one helper": """
def report(notes, texts): notes.note(texts)
def handle(server, number):
    fatal, minor = Notes(number), Notes(number)
    report(minor, [{}])
    report(fatal, server.errors)
    reject(fatal)
""",
    "from one factory": """
def new_notes(number): return Notes(number)
def handle(server, number):
    minor = new_notes(number)
    minor.note([{}])
    with new_notes(number) as fatal: fatal.note(server.errors)
""",
    "in attributes": """
class Checks:
    def __init__(self, number):
        self.fatal = Notes(number)
        self.minor = Notes(number)
    def run(self, server, number):
        self.minor.note([{}])
        self.fatal.note(server.errors)
        self.fatal.finish()
def handle(server, number): Checks(number).run(server, number)
""",
    "in fields": """
@dataclass
class Report:
    fatal: Notes = field(default_factory=Notes)
    minor: Notes = field(default_factory=Notes)
def handle(server, number):
    report = Report()
    report.minor.note([{}])
    report.fatal.note(server.errors)
    reject(report.fatal.all())
""",
}
KEPT_APART |= {f"in one of two collectors, {how}": COLLECTOR + each for how, each in TWO_COLLECTORS.items()}
# The sentence goes one way through the code, and the server's texts, which no frame holds, go the same way.
USED_TWICE = {
    "a closure": "add = adder(found)\nfor text in texts: add(text)",
    "a partial": "for_each(texts, functools.partial(record, found))",
    "a wrapper": "found = attempt(sorted, texts)",
    "a helper that raises": """for text in texts:
    try: require(text)
    except ValueError as error: found.append(str(error))""",
    "a record in a list": "found = [each.lines for each in [Outcome(text) for text in texts]]",
    "a collector that can merge": "report = Merging()\nreport.add(texts)\nfound = report.lines",
}
HELPERS = (
    PASSING_ON
    + """
def require(text): raise ValueError(text)
class Merging(Report):
    def add(self, texts): self.lines.extend(texts)
    def merge(self, other): self.add(other.lines)
def carry(texts):
    found = []
%s
    return found
def handle(server, number):
    log.info(carry([{}]))
    reject(carry(server.errors))
"""
)
KEPT_APART |= {
    f"in another use of {how}": HELPERS % textwrap.indent(each, "    ") for how, each in USED_TWICE.items()
}
KEPT_APART |= {
    how: f"{top}\ndef handle(server, number): reject(check(server, number))"
    for how, top in {
        "from another service of a container": """
class Labels:
    def check(self, server, number): return [{}]
class Accounts:
    def check(self, server, number): return server.errors
SERVICES = {{Labels: lambda: Labels(), Accounts: lambda: Accounts()}}
def service(kind): return SERVICES.get(kind)()
def check(server, number): return service(Accounts).check(server, number)""",
        "under another level that is passed on": """
def note(notes, level, texts): notes[level] += texts
def check(server, number):
    notes = dict(minor=[], fatal=[])
    note(notes, "minor", [{}])
    note(notes, "fatal", server.errors)
    return notes["fatal"]""",
        "in another module than the one that is imported": """
import importlib
def errors_of(server, number): return [{}]
def check(server, number):
    if number is None: return importlib.import_module("json").errors_of(server, number)
    return server.errors""",
        "as a key": "def check(server, number): return {{str([{}]): server.errors[0]}}.values()",
        "in what is taken away": "def check(server, number): return set(server.errors) - set([{}])",
        "from another lambda on the line": """
STEPS = dict(note=lambda server, number: [{}], ask=lambda server, number: server.errors)
check = STEPS["ask"]""",
        "as the text of a caught error": """
class Refused(Exception):
    def __init__(self, text, found):
        super().__init__(text)
        self.found = found
def check(server, number):
    try: raise Refused(str([{}]), server.errors)
    except Refused as error: return error.found""",
        "in a class that the pattern does not match": """
@dataclass
class Done:
    lines: list
@dataclass
class Failed:
    lines: list
def check(server, number):
    match Failed(server.errors) if number else Done([{}]):
        case Failed(lines): return lines""",
    }.items()
}
KEPT_APART["under another member of an enum"] = """
import collections, enum
class Level(enum.Enum): MINOR, FATAL = 1, 2
def check(server, number):
    found = collections.defaultdict(list)
    found[Level.MINOR] += [{}]
    found[Level.FATAL] += server.errors
    return found[Level.FATAL]
def handle(server, number): reject(check(server, number))
"""


@pytest.mark.parametrize("edit", UNRELATED.values(), ids=UNRELATED)
def test_an_unrelated_sentence_changes_no_fingerprint(handler_from, edit):
    def fingerprints(top="", before="", options=""):
        return of_two_explanations(handler_from(top + HANDLER.format(before=before, options=options)))

    assert fingerprints(**edit) == fingerprints()


@pytest.mark.parametrize("source", KEPT_APART.values(), ids=KEPT_APART)
def test_nor_does_one_that_travels_with_the_list(handler_from, source):
    with_it, without = (handler_from(source.format(each)) for each in ('f"the account {number}"', ""))
    assert of_two_explanations(with_it) == of_two_explanations(without)
