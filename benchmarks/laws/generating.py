"""Makes a scenario from a seed. Every feature is drawn by itself, so that any two can meet."""

from random import Random
from typing import TypeVar, get_args

from benchmarks.laws.cargo import Cargo, Cramped, Roomy
from benchmarks.laws.scenario import (
    HOUR,
    MINUTE,
    POLICIES,
    UNKNOWN,
    EntityKind,
    Limit,
    Outage,
    Queue,
    Route,
    Scenario,
    Use,
    Wave,
)

T = TypeVar("T")
SERVICES = ("api", "crm", "db")


class _Dice(Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        # Keys, tenants and one tenant's outage matter only together, so they are likely or unlikely together.
        self.tenancy = self.pick(0.05, 0.05, 0.8)
        # Drawing from these leaves the rest of a seed's scenario as it is.
        names = ("aside", "later", "last", "rare", "place", "kind", "cargo", "space")
        self.aside, self.later, self.last, self.rare, self.place, self.kind, self.cargo, self.space = (
            Random(f"{name} {seed}") for name in names
        )

    def pick(self, *options: T) -> T:
        return self.choice(options)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def maybe(self, probability: float, *options: T) -> T | None:
        return self.choice(options) if self.chance(probability) else None


def generate(seed: int) -> Scenario:
    dice = _Dice(seed)
    services = SERVICES[: dice.pick(1, 1, 2, 3)]
    queues = tuple(_queue(dice, services) for _ in range(dice.pick(1, 1, 2)))
    limits = tuple(_limit(dice, service) for service in services if dice.chance(0.45))
    # Many calls at a slow rate make days of backlog, which a few messages show as well as many.
    is_slow = any(limit.rate and limit.rate < 0.05 for limit in limits)
    makes_many_calls = any(use.times > 3 for queue in queues for route in queue.routes for use in route.uses)
    most = 3 if is_slow and makes_many_calls else 24 if is_slow or makes_many_calls else 120
    scenario = Scenario(
        seed=seed,
        queues=queues,
        waves=tuple(_wave(dice, most) for _ in range(dice.pick(1, 2, 2, 3))),
        outages=tuple(_outage(dice, services) for _ in range(dice.pick(0, 1, 1, 1, 2))),
        limits=limits,
        instances=dice.pick(1, 1, 2, 4, 4, 20),
        restart_every=dice.maybe(0.3, 5 * MINUTE, 47 * MINUTE),
        redeploy=dice.maybe(0.2, (10 * MINUTE, 100), (HOUR, 1000), (10 * MINUTE, 0.5)),
        skew=dice.maybe(0.15, 120, -120, 7) or 0,
        table_down=dice.maybe(0.2, (0, 1000 * HOUR), (10 * MINUTE, HOUR), (30, 2 * MINUTE)),
        table_latency=dice.maybe(0.4, 0.01, 0.05) or 0,
        mishap_chance=dice.maybe(0.3, 0.02, 0.12) or 0,
        timeout_minutes=dice.pick(10, 10, 5, 30),
        resume_every=dice.last.choice((None, 30, 7 * MINUTE, HOUR)),
        sends_whole_messages=dice.place.random() < 0.7,
    )
    return _with_refused_messages(_with_a_metered_search(scenario, dice.kind), dice.kind)


def _with_a_metered_search(scenario: Scenario, random: Random) -> Scenario:
    """Bad messages in a batch that raises, under a quota. Drawn apart, these would almost never meet."""
    queue = scenario.queues[0]
    if queue.batch not in ("raises", "calls for all") or random.random() > 0.25:
        return scenario
    route = queue.routes[0].model_copy(
        update={"policy": random.choice(("default", "one attempt", "two attempts"))}
    )
    quota = Limit(service=route.uses[-1].service, calls_a_minute=random.choice((3, 10)))
    waves = (
        Wave(count=random.choice((1, 3)), flaw=random.choice((400, 400, 500))),
        Wave(count=random.choice((6, 12))),
    )
    return scenario.model_copy(
        update={
            "queues": (queue.model_copy(update={"routes": (route,)}), *scenario.queues[1:]),
            "waves": (*waves, *scenario.waves[1:]),
            "limits": (quota, *(each for each in scenario.limits if each.service != quota.service)),
        }
    )


def _with_refused_messages(scenario: Scenario, random: Random) -> Scenario:
    """A batch that raises, with a message in each half that always gets a transient error."""
    if scenario.queues[0].batch not in ("raises", "calls for all") or random.random() > 0.25:
        return scenario
    half = (Wave(count=1, flaw=random.choice((429, 429, 503))), Wave(count=random.choice((2, 7))))
    outages = scenario.outages if random.random() < 0.5 else ()
    waves = (*half, *half, *scenario.waves[1:])
    if random.random() < 0.25:
        # Nearly all are refused, and no other traffic shows that the service is up.
        waves = (half[0].model_copy(update={"count": 24}), Wave())
    return scenario.model_copy(update={"waves": waves, "outages": outages})


def _queue(dice: _Dice, services: tuple[str, ...]) -> Queue:
    queue = Queue(
        routes=tuple(_route(dice, services) for _ in range(dice.pick(1, 1, 2))),
        sessions=dice.maybe(0.25, 1, 3, 40) or 0,
        router="function that sends" if dice.chance(0.15) else "subject",
        holds=dice.last.random() < 0.7,
        is_on_topic=dice.place.random() < 0.4,
        entity=dice.kind.choices(get_args(EntityKind), weights=(10, 1, 1))[0],
    )
    if queue.sessions or queue.router != "subject" or dice.last.random() < 0.75:
        return queue
    # A batch is polled as a whole, which these handlers do not do.
    route = queue.routes[0].model_copy(update={"polls": 0, "restarts": False})
    batch = dice.last.choice(("names it", "raises"))
    if dice.rare.random() < 0.35:
        uses = tuple(use.model_copy(update={"by_tenant": False}) for use in route.uses)
        route, batch = route.model_copy(update={"uses": uses}), "calls for all"
    return queue.model_copy(update={"routes": (route,), "batch": batch})


def _route(dice: _Dice, services: tuple[str, ...]) -> Route:
    polls = dice.maybe(0.2, 1, 3) or 0
    return Route(
        uses=tuple(_use(dice, one) for one in dice.sample(services, dice.randint(1, len(services)))),
        policy=dice.maybe(0.4, *POLICIES) or "default",
        polls=polls,
        restarts=bool(polls) and dice.chance(0.4),
        sends=dice.chance(0.3),
        has_hook=dice.chance(0.5),
        calls_in=dice.aside.choice(("handler", "handler", "handler", "opening", "closing")),
        has_inbox=dice.later.random() < 0.3,
    )


def _use(dice: _Dice, service: str) -> Use:
    return Use(
        service=service,
        is_declared=dice.chance(0.65),
        by_tenant=dice.chance(dice.tenancy),
        times=dice.maybe(0.15, 2, 3, 3, 20, 60) or 1,
        encloses=dice.chance(0.35),
        answers_404=dice.chance(0.1),
    )


def _wave(dice: _Dice, most: int) -> Wave:
    return Wave(
        queue=dice.randrange(2),
        route=dice.randrange(2),
        begins=dice.pick(0, 0, 0, 90, 20 * MINUTE, 70 * MINUTE),
        count=min(dice.maybe(0.03, 40, 60, 120) or dice.pick(1, 3, 6, 8, 12, 16, 24), most),
        every=dice.pick(0, 0, 1, 10, 30, MINUTE, 5 * MINUTE, 10 * MINUTE),
        tenants=dice.maybe(dice.tenancy, 2, 2, 3) or 1,
        life=dice.maybe(0.15, 10 * MINUTE, HOUR, 3 * HOUR),
        flaw=dice.maybe(0.2, 500, 500, UNKNOWN, 503, 400),
        repeats_after=dice.later.choice((None, None, 0, 3 * MINUTE, 48 * HOUR)),
        unreadable_every=dice.rare.choice((None, None, None, 4, 7)),
        cargo=_cargo(dice),
    )


def _cargo(dice: _Dice) -> Cargo | None:
    roomy: Cargo | None = dice.cargo.choice(get_args(Roomy)) if dice.cargo.random() < 0.1 else None
    cramped: Cargo = dice.space.choice(get_args(Cramped))
    return cramped if dice.space.random() < 0.08 else roomy


def _outage(dice: _Dice, services: tuple[str, ...]) -> Outage:
    status = dice.pick(503, 503, 500, 500, UNKNOWN, 429)
    return Outage(
        service=dice.choice(services),
        status=status,
        begins=dice.pick(0, 0, 0, 30, 25 * MINUTE),
        lasts=dice.pick(5, 2 * MINUTE, 30 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 7 * HOUR),
        tenant=dice.maybe(dice.tenancy, 0, 1),
        share_of_calls=dice.maybe(0.2, 0.2, 0.8) or 1,
        flaps=dice.maybe(0.2, (10 * MINUTE, 2 * MINUTE), (MINUTE, MINUTE)),
        fails_after=dice.maybe(0.2, 5, 30) or 0,
        retry_after=dice.maybe(0.9 if status == 429 else 0.1, 1, MINUTE, 20 * MINUTE, HOUR),
    )


def _limit(dice: _Dice, service: str) -> Limit:
    return Limit(
        service=service,
        rate=dice.maybe(0.75, 5, 5, 1, 1, 0.1, 0.1, 1 / MINUTE, 1 / MINUTE, 1 / (10 * MINUTE)),
        calls_a_minute=dice.maybe(0.3, 3, 30),
    )
