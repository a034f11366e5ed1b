"""A sentence words the items of a joined list, by whichever way the code puts it there."""

import importlib
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.classification.written_handlers import (
    COLLECTOR,
    PASSING_ON,
    fingerprint,
)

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
    "tasks that the frame holds": """async def later(text): return text
async def run():
    tasks = [asyncio.create_task(later(each)) for each in texts]
    await asyncio.wait(tasks)
    reject([each.result() for each in tasks])
asyncio.run(run())""",
    "a thread's own state": "state = threading.local()\nstate.lines = list(texts)\nreject(state.lines)",
    "a heap": "import heapq\nfor text in texts: heapq.heappush(found, text)",
    "a buffer": """import io
buffer = io.StringIO()
for text in texts: print(text, file=buffer)
found = buffer.getvalue().splitlines()""",
    "a future's callback": """from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(1) as pool:
    pool.submit(sorted, texts).add_done_callback(lambda done: found.extend(done.result()))""",
    "a caller of methods": "import operator\nfound = operator.methodcaller('about', products)(Stock())",
    "a module that is imported by its name": """import importlib
found = importlib.import_module(__name__).option(lines=texts)""",
    "recorded warnings": """import warnings
with warnings.catch_warnings(record=True, action="always") as recorded:
    for text in texts: warnings.warn(text)
found = [str(each.message) for each in recorded]""",
    "a function in a field": """from dataclasses import fields
found = [text for each in fields(Form) for text in each.metadata["check"](products)]""",
    "a cause": """for text in texts:
    try: raise RuntimeError("not booked") from ValueError(text)
    except RuntimeError as error: found.append(str(error.__cause__))""",
    "the error that was being handled": """for text in texts:
    try:
        try: raise ValueError(text)
        except ValueError: raise RuntimeError("not booked")
    except RuntimeError as error: found.append(str(error.__context__))""",
    "an error that has no name": """import sys
for text in texts:
    try: raise ValueError(text)
    except ValueError: found.append(str(sys.exc_info()[1]))""",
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
class Stock:
    def about(self, products): return [f"no stock of {each}" for each in products]
@dataclass
class Form:
    lines: list = field(metadata=dict(check=lambda products: Stock().about(products)))
def check(products):
    found, texts = [], [f"no stock of {each}" for each in products]
%s
    return found
def handle(products): reject(check(products))
"""
WAYS_INTO_THE_LIST |= {
    how: PASSING_ON + CARRYING % textwrap.indent(each, "    ") for how, each in CARRIERS.items()
}
# Each defines `Line`, which refuses every product, though no call of the app's names the code that does it.
RUN_UNNAMED = {
    "a descriptor": """
class Stocked:
    def __set__(self, line, product): refuse(product)
class Line:
    product = Stocked()
    def __init__(self, product): self.product = product
""",
    "a validator of attrs": """
import attrs
@attrs.define
class Line:
    product: str = attrs.field(validator=lambda line, field, product: refuse(product))
""",
    "a validator of SQLAlchemy": """
from sqlalchemy import orm
class Row(orm.DeclarativeBase): pass
class Line(Row):
    __tablename__ = "lines"
    product: orm.Mapped[str] = orm.mapped_column(primary_key=True)
    def __init__(self, product): super().__init__(product=product)
    @orm.validates("product")
    def is_stocked(self, name, product): refuse(product)
""",
    "an enum": """
import enum
class Line(enum.Enum):
    DESK = "desk"
    @classmethod
    def _missing_(cls, product): refuse(product)
""",
    "a proxy": """
class Stock:
    def check(self, product): refuse(product)
class Proxy:
    def __init__(self, target): self.target = target
    def __getattr__(self, name): return getattr(self.target, name)
def Line(product): Proxy(Stock()).check(product)
""",
    "a thread": """
class Check(threading.Thread):
    def run(self): self.text = f"no stock of {self.name}"
def Line(product):
    (check := Check(name=product)).start()
    check.join()
    raise ValueError(check.text)
""",
    "a service that is wired by its annotations": """
class Stock:
    def check(self, product): refuse(product)
class Orders:
    def __init__(self, stock: Stock): self.stock = stock
def wired(kind):
    wanted = getattr(kind.__init__, "__annotations__", {})
    return kind(**{name: wired(each) for name, each in wanted.items()})
def Line(product): wired(Orders).stock.check(product)
""",
    "a service that a container makes for another": """
class Stock:
    def check(self, product): refuse(product)
class Orders:
    def __init__(self, stock): self.stock = stock
MAKERS = {Stock: Stock, Orders: lambda: Orders(service(Stock))}
def service(kind): return MAKERS[kind]()
def Line(product): service(Orders).stock.check(product)
""",
    "steps": """
def Line(product):
    text = "no stock of "
    text += product
    raise ValueError(text)
""",
}
CATCHING = """
def refuse(product): raise ValueError(f"no stock of {product}")
def check(product):
    try: Line(product)
    except ValueError as error: return str(error)
def handle(products): reject(list(map(check, products)))
"""
WAYS_INTO_THE_LIST |= {f"errors from {how}": each + CATCHING for how, each in RUN_UNNAMED.items()}


@pytest.mark.parametrize("source", WAYS_INTO_THE_LIST.values(), ids=WAYS_INTO_THE_LIST)
def test_a_sentence_that_gets_into_the_list_words_its_items(handler_from, source):
    handle = handler_from(source)
    orders = [["hammer"], ["table"], ["saw", "chair"]]
    assert len({fingerprint(handle, products, text="no stock of") for products in orders}) == 1


def test_more_code_than_can_be_read_does_not_hide_a_sentence_nearby(handler_from):
    calls = "def step{0}(x): return [{1}(dict(x, a=x)) for _ in x] + [{1}([x, x[0]])]\n"
    far = "".join(calls.format(at, f"step{at + 1}") for at in range(300))
    handle = handler_from(f"""{far}
def check(products): return [f"no stock of {{each}}" for each in products]
def handle(products): reject(check(products) if products else step0(products))
""")
    assert len({fingerprint(handle, [each], text="no stock of") for each in ("table", "chair")}) == 1


def test_a_value_with_braces_is_no_template(handler_from):
    handle = handler_from("""
@dataclass
class Line:
    product: str
def handle(product):
    line = Line(product)
    reject([f"no stock of {line.product}"])
""")
    assert len({fingerprint(handle, each, text="no stock of") for each in ("saw", "saw {with} blade")}) == 1


def test_a_lazy_object_stays_asleep(handler_from):
    # Its class is a library's.
    lazy = type("Lazy", (), {"__module__": "django.utils", "__call__": print, "__getattr__": Mock()})()
    handle = handler_from("def handle(send): reject([send(send.address)] if send is None else ['no stock'])")
    fingerprint(handle, lazy, text="no stock")
    type(lazy).__getattr__.assert_not_called()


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
