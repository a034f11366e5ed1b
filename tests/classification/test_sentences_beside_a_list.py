"""Only a sentence that the code can put into a joined list words its items, however well another fits."""

import importlib
import json
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from bustriage import Category, classify

HEADER = """
import asyncio, contextlib, functools, itertools, logging, string, threading, typing
from dataclasses import dataclass, field
from bustriage import Category, MessageProcessingError

log = logging.getLogger(__name__)

class Rejected(MessageProcessingError):
    def __init__(self, problems):
        super().__init__(Category.PERMANENT_VALIDATION, "; ".join(problems))

def reject(problems):
    raise Rejected(problems)
"""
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
COLLECTOR = """
class Notes:
    def __init__(self, number=0, lines=()): self.number, self.lines = number, list(lines)
    def note(self, texts):
        for each in texts: self._add(each)
    def _add(self, text): self.lines.append(text)
    def all(self): return self.lines
    def finish(self): reject(self.lines)
    def __iter__(self): return iter(self.lines)
    def __enter__(self): return self
    def __exit__(self, *_): self.finish()
"""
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
# In each, `handle(products)` rejects with "no stock of ..." for every product.
WAYS_INTO_THE_LIST = {
    "a list that is passed on": """
def check(product, into): into.append(f"no stock of {product}")
def handle(products):
    found = []
    for product in products: check(product, found)
    reject(found)
""",
    "a callback": """
def check(product, report): report("no stock of " + product)
def handle(products):
    found = []
    for product in products: check(product, report=found.append)
    reject(found)
""",
    "a table of lambdas": """
RULES = [("stock", lambda product: "no stock of %s" % product)]
def handle(products): reject([rule(product) for product in products for _, rule in RULES])
""",
    "a registry of rules that add to the list": """
RULES = []
@RULES.append
def stock(products, out): out += [f"no stock of {product}" for product in products]
def handle(products):
    found = []
    for rule in RULES: rule(products, found)
    reject(found)
""",
    "methods that are found by name": """
class Checks:
    def check_stock(self, product): yield f"no stock of {product}"
    def all(self, product):
        for name in dir(self):
            if name.startswith("check_"): yield from getattr(self, name)(product)
def handle(products): reject([each for product in products for each in Checks().all(product)])
""",
    "subclasses": """
class Rule: pass
class Stock(Rule):
    text = "no stock of {product}"
def handle(products):
    reject([rule.text.format(product=each) for each in products for rule in Rule.__subclasses__()])
""",
    "errors that are caught": """
def check(product): raise ValueError(f"no stock of {product}")
def handle(products):
    found = []
    for product in products:
        try: check(product)
        except ValueError as error: found.append(str(error))
    reject(found)
""",
    "errors that are gathered": """
async def check(product): raise ValueError(f"no stock of {product}")
async def check_all(products): return await asyncio.gather(*map(check, products), return_exceptions=True)
def handle(products): reject(map(str, asyncio.run(check_all(products))))
""",
    "objects that word themselves": """
@dataclass
class Shortage:
    product: str
    def __str__(self): return f"no stock of {self.product}"
def handle(products): reject([str(Shortage(each)) for each in products])
""",
    "a cached function": """
@functools.cache
def check(product): return f"no stock of {product}"
def handle(products): reject(list(map(check, products)))
""",
    "an import within the function": """
def check(product, into): into.append(f"no stock of {product}")
def handle(products):
    from .orders import check as imported
    found = []
    for product in products: imported(product, found)
    reject(found)
""",
    "a chain": """
def check(product): yield f"no stock of {product}"
def handle(products): reject(itertools.chain.from_iterable(map(check, products)))
""",
    "a thread": """
def check(products, into): into.extend(f"no stock of {product}" for product in products)
def handle(products):
    found = []
    thread = threading.Thread(target=check, args=(products, found))
    thread.start(); thread.join()
    reject(found)
""",
    "a context manager": """
@contextlib.contextmanager
def checking():
    found = []
    yield found
    reject(found)
def handle(products):
    with checking() as noted:
        for product in products: noted.append(f"no stock of {product}")
""",
    "a decorator": """
def rejecting(check):
    return lambda products: reject(check(products))
@rejecting
def handle(products): return [f"no stock of {product}" for product in products]
""",
    "a string.Template": """
TEXT = string.Template("no stock of $product")
def handle(products): reject([TEXT.substitute(product=each) for each in products])
""",
    "subclasses that are called": """
class Rule: pass
class Stock(Rule):
    def __call__(self, product): return f"no stock of {product}"
def handle(products): reject([rule()(each) for each in products for rule in Rule.__subclasses__()])
""",
    "a class that only fits a protocol": """
class Rule(typing.Protocol):
    def check(self, product): ...
class Stock:
    def check(self, product): return f"no stock of {product}"
def run(rule: Rule, products): return [rule.check(each) for each in products]
def handle(products): reject(run(Stock(), products))
""",
    "the last of many parts": """
def check(product): return [], [], [], [], [], [f"no stock of {product}"]
def handle(products):
    a, b, c, d, e, f = check(products[0])
    reject([*a, *b, *c, *d, *e, *f])
""",
    "an attribute that a mixin fills": """
class StockChecks:
    def check(self, product): self.lines.append(f"no stock of {product}")
class Report:
    def __init__(self): self.lines = []
    def finish(self): reject(self.lines)
class Validator(StockChecks, Report): pass
def handle(products):
    validator = Validator()
    for product in products: validator.check(product)
    validator.finish()
""",
    "pairs": """
def handle(products):
    reject([text for _, text in [("stock", f"no stock of {products[0]}"), ("price", None)] if text])
""",
    "keys that are all read": """
def handle(products):
    found = {}
    for product in products: found["stock"] = f"no stock of {product}"
    reject(found.values())
""",
    "a collector": """
class Report:
    def __init__(self): self.lines = []
    def note(self, text): self.lines.append(text)
def handle(products):
    report = Report()
    for product in products: report.note(f"no stock of {product}")
    reject(report.lines)
""",
    "a collector that a function fills and that raises on exit": """
class Report:
    def __enter__(self):
        self.lines = []
        return self
    def __exit__(self, *_): reject(self.lines)
def check(product, report): report.lines.append(f"no stock of {product}")
def handle(products):
    with Report() as report:
        for product in products: check(product, report)
""",
    "a collector that another object is given": """
class Report:
    def __init__(self): self.lines = []
    def finish(self): reject(self.lines)
class Checks:
    def __init__(self, report): self.report = report
    def run(self, product): self.report.lines.append(f"no stock of {product}")
def handle(products):
    report = Report()
    for product in products: Checks(report).run(product)
    report.finish()
""",
    "a variable that is set in an earlier round": """
def handle(products):
    found, text = [], None
    for product in [*products, None]:
        if text: found.append(text)
        text = f"no stock of {product}"
    reject(found)
""",
    "the method of a base class": """
class Checks:
    def check(self, product): return [f"no stock of {product}"]
class MoreChecks(Checks):
    def check(self, product): return super().check(product)
def handle(products): reject([each for product in products for each in MoreChecks().check(product)])
""",
    "an object that a library makes": """
import pydantic
class Line(pydantic.BaseModel):
    product: str
    def problem(self): return f"no stock of {self.product}"
class Order(pydantic.BaseModel):
    lines: list[Line]
def check(lines): return [line.problem() for line in Order.model_validate(dict(lines=lines)).lines]
def handle(products): reject(check([dict(product=each) for each in products]))
""",
    "errors of rules in a table": """
class Stock:
    def __call__(self, product): raise ValueError(f"no stock of {product}")
def run(rules, product):
    for rule in rules:
        try: rule(product)
        except ValueError as error: yield str(error)
def handle(products): reject([each for product in products for each in run([Stock()], product)])
""",
    "errors of futures": """
from concurrent.futures import ThreadPoolExecutor, as_completed
def check(product): raise ValueError(f"no stock of {product}")
def handle(products):
    with ThreadPoolExecutor() as pool: futures = [pool.submit(check, each) for each in products]
    found = []
    for future in as_completed(futures):
        try: future.result()
        except ValueError as error: found.append(str(error))
    reject(found + [str(each.exception()) for each in futures])
""",
    "errors of tasks": """
async def check(product): raise ValueError(f"no stock of {product}")
async def check_all(products):
    found = []
    for task in [asyncio.create_task(check(each)) for each in products]:
        try: await task
        except ValueError as error: found.append(str(error))
    return found
def handle(products): reject(asyncio.run(check_all(products)))
""",
    "errors of a generator": """
def checked(product):
    raise ValueError(f"no stock of {product}")
    yield
def handle(products):
    found = []
    for product in products:
        lines = checked(product)
        try: list(lines)
        except ValueError as error: found.append(str(error))
    reject(found)
""",
    "errors that are raised again": """
@dataclass
class Line:
    product: str
    def __post_init__(self): raise ValueError(f"no stock of {self.product}")
def check(product):
    try: Line(product)
    except ValueError: log.info("refused"); raise
def handle(products):
    found = []
    for product in products:
        try: check(product)
        except ValueError as error: found.append(str(error))
    reject(found)
""",
    "errors that a context manager catches": """
@contextlib.contextmanager
def noting(found):
    try: yield
    except ValueError as error: found.append(str(error))
def handle(products):
    found = []
    for product in products:
        with noting(found): raise ValueError(f"no stock of {product}")
    reject(found)
""",
    "errors that an object's exit catches": """
class Report:
    def __init__(self): self.lines = []
    def __enter__(self): pass
    def __exit__(self, kind, error, traceback): return not self.lines.append(str(error))
def handle(products):
    report = Report()
    for product in products:
        with report: raise ValueError(f"no stock of {product}")
    reject(report.lines)
""",
    "errors of a model's validators": """
import pydantic
class Line(pydantic.BaseModel):
    product: str
    @pydantic.field_validator("product")
    @classmethod
    def is_stocked(cls, product): raise ValueError(f"no stock of {product}")
class Order(pydantic.BaseModel):
    lines: list[Line]
def handle(products):
    try: Order.model_validate(dict(lines=[dict(product=each) for each in products]))
    except pydantic.ValidationError as error: found = [str(each["ctx"]["error"]) for each in error.errors()]
    reject(found)
""",
    "a helper's error that quotes its argument": """
class Checks:
    def require(self, holds, text):
        if not holds: raise ValueError(text)
def handle(products):
    checks, found = Checks(), []
    for product in products:
        try: checks.require(False, f"no stock of {product}")
        except ValueError as error: found.append(str(error))
    reject(found)
""",
    "a list that may be passed in": """
def note(text, into=None):
    into = [] if into is None else into
    into.append(text)
def handle(products):
    found = []
    for product in products: note(f"no stock of {product}", found)
    reject(found)
""",
}
ONE_COLLECTOR = {
    "keeps the list that it is given": """
class Writer(Notes):
    def __init__(self, lines): self.lines = lines
def handle(products):
    found = []
    writer = Writer(found)
    writer.note(f"no stock of {each}" for each in products)
    reject(found)
""",
    "is given its list later": """
def use(notes, lines): notes.lines = lines
def handle(products):
    found, notes = [], Notes()
    use(notes, found)
    notes.note(f"no stock of {each}" for each in products)
    reject(found)
""",
    "is a field of a record": """
@dataclass
class Job:
    notes: Notes
def check(job, products): job.notes.note(f"no stock of {each}" for each in products)
def handle(products):
    notes = Notes()
    check(Job(notes), products)
    notes.finish()
""",
    "is read from a context variable": """
import contextvars
CURRENT = contextvars.ContextVar("notes")
def handle(products):
    notes = Notes()
    CURRENT.set(notes)
    notes.note(f"no stock of {each}" for each in products)
    reject(CURRENT.get().lines)
""",
    "is one of several in a loop": """
def handle(products):
    fatal, minor = Notes(), Notes()
    for notes in (fatal, minor): notes.note(f"no stock of {each}" for each in products)
    fatal.finish()
""",
    "takes over another's lines": """
def take_over(notes, other): notes.note(other.lines)
def handle(products):
    fatal, minor = Notes(), Notes()
    minor.note(f"no stock of {each}" for each in products)
    take_over(fatal, minor)
    fatal.finish()
""",
    "comes from a cache": """
@functools.cache
def notes_for(key): return Notes()
def handle(products):
    notes_for(tuple(products)).note(f"no stock of {each}" for each in products)
    notes_for(tuple(products)).finish()
""",
}
WAYS_INTO_THE_LIST |= {f"a collector that {how}": COLLECTOR + each for how, each in ONE_COLLECTOR.items()}
# Each gets the sentences from `texts` into `found`.
CARRIERS = {
    "a closure over the list": "add = adder(found)\nfor text in texts: add(text)",
    "a closure with its own list": "found, add = collector()\nfor text in texts: add(text)",
    "a lambda that is called back": "for_each(texts, lambda text: found.append(text))",
    "an inner function that is called back": "def add(text): found.append(text)\nfor_each(texts, add)",
    "a partial": "add = functools.partial(record, found)\nfor text in texts: add(text)",
    "a partial that is called back": "for_each(texts, functools.partial(record, found))",
    "a function that is passed with its arguments": "for text in texts: attempt(record, found, text)",
    "one that is also called by name": "record([], 0)\nfor text in texts: attempt(record, found, text)",
    "any keyword": "found = option(lines=texts)",
    "a choice of lists": "into = found if texts else []\ninto.extend(texts)",
    "a choice that has no name": "(found if texts else []).extend(texts)",
    "a list that is optional": "Report(found).lines.extend(texts)",
    "a loop over lists": "for into in (found, []): into.extend(texts)",
    "a table of lists": "lists = {'fatal': found}\nlists['fatal'].extend(texts)",
    "a list that is put into a table": "lists = {}\nlists['fatal'] = found\nlists['fatal'].extend(texts)",
    "a property": "report = Report()\nreport.all.extend(texts)\nfound = report.lines",
    "an attribute that is chosen late": """report = Report()
for level in ["lines"]: getattr(report, level).extend(texts)
found = report.lines""",
    "an attribute that is set by its name": """report = Report()
setattr(report, "lines", texts)
found = report.lines""",
    "a method that is called on its class": "list.extend(found, texts)",
    "a cached property": "found = Report(texts).in_order",
    "a method of a built-in class": "found = list(dict.fromkeys(texts))",
    "a changed copy": "found = Outcome([])._replace(lines=texts).lines",
    "a pattern": "match Outcome(texts):\n    case Outcome([*found]): pass",
    "a pattern with an attribute": """report = Report()
report.lines += texts
match report:
    case Report(lines=found): pass""",
    "a group of errors": """try: raise ExceptionGroup("", [ValueError(each) for each in texts])
except* ValueError as group: found += map(str, group.exceptions)""",
}
CARRYING = """
def adder(into):
    def add(text): into.append(text)
    return add
def collector():
    kept = []
    return kept, lambda text: kept.append(text)
def for_each(texts, use):
    for text in texts: use(text)
def record(into, text): into.append(text)
def attempt(function, *arguments): return function(*arguments)
def option(**options): return options["lines"]
class Report:
    def __init__(self, lines=None): self.lines = lines if lines is not None else []
    @property
    def all(self): return self.lines
    @functools.cached_property
    def in_order(self): return sorted(self.lines)
class Outcome(typing.NamedTuple):
    lines: list
def check(products):
    found, texts = [], [f"no stock of {each}" for each in products]
%s
    return found
def handle(products): reject(check(products))
"""
WAYS_INTO_THE_LIST |= {how: CARRYING % textwrap.indent(each, "    ") for how, each in CARRIERS.items()}
# The code allows the sentence into the list, so only the reply shows whose an item is.
SHARED_LIST = """
import httpx, types
from xml.etree import ElementTree
ANSWERS = []
def stand_in(texts):
    ANSWERS[:] = [*texts]
    return ANSWERS
def as_xml(texts): return ElementTree.fromstring("<a><b>%s</b></a>" % texts)
def response_of(server):
    return httpx.Response(422, json=dict(errors=server.errors), request=httpx.Request("GET", "https://a.example"))
@dataclass
class Problem:
    text: str
def handle(server, number):
    found = [f"the account {{server.tier}}"] if number is None else []
    reply = {}
    found += {}
    reject(found)
"""
REPLIES = {
    "an object": ("types.SimpleNamespace(errors=server.errors)", "reply.errors"),
    "a dictionary": ("dict(errors=list(server.errors))", "reply['errors']"),
    "one that may lack them": ("dict(errors=list(server.errors))", "reply.get('errors', [])"),
    "dictionaries": ("[dict(text=each) for each in server.errors]", "[each['text'] for each in reply]"),
    "records": ("server.post('/check').parsed(Problem)", "[each.text for each in reply]"),
    "a library's objects": ("as_xml(server.errors)", "[each.text for each in reply]"),
    "a stand-in with constants": ("stand_in(server.errors)", "reply"),
    "in capitals": ("[each.upper() for each in server.errors]", "[each.lower() for each in reply]"),
    "with full stops": ("[each + '.' for each in server.errors]", "[each[:-1] for each in reply]"),
    "a response that is read elsewhere": ("response_of(server)", "server.errors"),
    "a response": ("response_of(server)", "reply.json()['errors']"),
}
NUMBERS = count()


class Server:
    """It does not store `errors`, so that only the code shows where they go."""

    def __init__(self, *errors):
        self._sent = json.dumps(errors)

    @property
    def errors(self):
        return tuple(json.loads(self._sent))

    def post(self, path, **options):
        return self

    def parsed(self, kind):
        return [*map(kind, self.errors)]


@pytest.fixture
def handler_from(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def load(source):
        # The file's name is part of a fingerprint, so each version gets a folder.
        (folder := tmp_path / f"version{next(NUMBERS)}").mkdir()
        (folder / "orders.py").write_text(HEADER + source)
        importlib.invalidate_caches()
        return importlib.import_module(f"{folder.name}.orders").handle

    before = set(sys.modules)
    yield load
    for name in set(sys.modules) - before:
        if name.startswith("version"):
            del sys.modules[name]


def fingerprint(handle, *arguments, text):
    with pytest.raises(Exception, match=text) as caught:
        handle(*arguments)
    result = classify(caught.value)
    assert result.category is Category.PERMANENT_VALIDATION
    assert result.message.startswith(text)
    return result.fingerprint


def of_two_explanations(handle):
    texts = ["the account is closed", "the account has no credit"]
    closed, without_credit = (fingerprint(handle, Server(text), 7, text=text) for text in texts)
    assert closed != without_credit
    return closed, without_credit


@pytest.mark.parametrize("edit", UNRELATED.values(), ids=UNRELATED)
def test_an_unrelated_sentence_changes_no_fingerprint(handler_from, edit):
    def fingerprints(top="", before="", options=""):
        return of_two_explanations(handler_from(top + HANDLER.format(before=before, options=options)))

    assert fingerprints(**edit) == fingerprints()


@pytest.mark.parametrize("source", KEPT_APART.values(), ids=KEPT_APART)
def test_nor_does_one_that_travels_with_the_list(handler_from, source):
    with_it, without = (handler_from(source.format(each)) for each in ('f"the account {number}"', ""))
    assert of_two_explanations(with_it) == of_two_explanations(without)


@pytest.mark.parametrize("source", WAYS_INTO_THE_LIST.values(), ids=WAYS_INTO_THE_LIST)
def test_a_sentence_that_gets_into_the_list_words_its_items(handler_from, source):
    handle = handler_from(source)
    orders = [["hammer"], ["table"], ["saw", "chair"]]
    assert len({fingerprint(handle, products, text="no stock of") for products in orders}) == 1


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_an_item_from_a_reply_is_not_taken_for_a_sentence_of_the_list(handler_from, reply):
    handle = handler_from(SHARED_LIST.format(*reply))
    without_the_sentence = handler_from(SHARED_LIST.replace("the account", "tier").format(*reply))
    assert of_two_explanations(handle) == of_two_explanations(without_the_sentence)


def test_nor_is_one_from_the_response_of_a_caught_error(handler_from):
    source = SHARED_LIST.format(None, []).replace(
        "    reject(found)",
        """
    try: response_of(server).raise_for_status()
    except httpx.HTTPStatusError as error: reject(found + error.response.json()["errors"])""",
    )
    closed, without_credit = of_two_explanations(handler_from(source))
    assert closed != without_credit


@pytest.mark.parametrize(
    "text",
    ['f"refused: {describe(server)}"', '"refused: " + describe(server)', 'f"refused as {describe(server)}"'],
)
def test_explanations_that_a_helper_joins_count_in_any_order(handler_from, text):
    handle = handler_from(f"""
def describe(server): return " | ".join(server.post("/check").errors)
def handle(server): raise MessageProcessingError(Category.PERMANENT_VALIDATION, {text})
""")
    lists = [["closed"], ["no credit"], ["closed", "no credit"], ["no credit", "closed"]]
    closed, without_credit, both, turned = (
        fingerprint(handle, Server(*each), text="refused") for each in lists
    )
    assert closed != without_credit != both == turned != closed


def test_the_sentence_beside_such_an_item_still_loses_its_value(handler_from):
    handle = handler_from(SHARED_LIST.format(*REPLIES["an object"]))

    def of(tier, explanation):
        server = Server(explanation)
        server.tier = tier
        return fingerprint(handle, server, None, text="the account")

    closed = of("gold", "the account is closed")
    assert closed == of("silver", "the account is closed") != of("gold", "the account has no credit")


def test_what_a_callback_is_given_does_not_get_into_the_handlers_arguments(handler_from):
    handle = handler_from("""
def handle(reply, number):
    found = []
    add = found.append
    if number is None: add(f"the account {number}")
    reject(found + reply["errors"])
""")
    # As in the host, no code of the app calls the handler.
    with ThreadPoolExecutor() as pool:
        texts = ["the account is closed", "the account has no credit"]
        errors = [pool.submit(handle, {"errors": [each]}, 7).exception() for each in texts]
    assert len({classify(each).fingerprint for each in errors}) == 2


def test_moved_lines_change_nothing(handler_from):
    handle = handler_from(WAYS_INTO_THE_LIST["a callback"])
    before = fingerprint(handle, ["saw"], text="no stock of")
    file = Path(handle.__code__.co_filename)
    file.write_text("\n" * 7 + file.read_text())
    handle = importlib.reload(sys.modules[handle.__module__]).handle
    assert fingerprint(handle, ["table"], text="no stock of") == before


@pytest.mark.parametrize("source", ["", "def broken(:"])
def test_source_that_cannot_be_read_leaves_the_category_and_text(handler_from, source):
    handle = handler_from(WAYS_INTO_THE_LIST["a callback"])
    Path(handle.__code__.co_filename).write_text(source)
    assert fingerprint(handle, ["saw"], text="no stock of saw").startswith("v3-")


def test_first_failures_at_once_get_the_usual_fingerprint(handler_from):
    # Reading this much takes long enough for threads to overlap.
    handle = handler_from(WAYS_INTO_THE_LIST["a callback"] + "def other(): return [1, 2]\n" * 3000)
    with ThreadPoolExecutor(8) as pool:
        at_once = set(pool.map(lambda _: fingerprint(handle, ["saw"], text="no stock of"), range(8)))
    assert at_once == {fingerprint(handle, ["table"], text="no stock of")}
