"""What the words in a class name or a structured code mean. It is never applied to free text.

A needless retry is cheap and a wrong dead letter is not, so the transient words are generous and the
permanent ones strict.
"""

import re
from functools import cache, lru_cache

from bustriage.classification.categories import Category

# Phrases are separated by commas, and the first category that matches decides.
_TRANSIENT = {
    Category.TRANSIENT_THROTTLING: r"""
        throttl\w*, rate limit\w*, (rate|limits?|throughput|usage|credits?) (exceeded|reached|exhausted),
        exceeded (\w+ )*limit, over (\w+ )?limit, request limit, quota, slow down, retry after, back off,
        too many (requests|calls|writes?|operations|attempts), resource exhausted, flood\w*""",
    Category.TRANSIENT_RESOURCE: r"""
        (dead)?lock(ed|s)?, lease, busy, concurren\w+, contention, aborted, in progress, not ready,
        not complete, (?<!already )(?<!email )(?<!name )in use, being \w+ed, sharing violation,
        (delete|operation) pending, pending (copy|operation), condition not (met|satisfied), stale,
        (version|edit|write|update|transaction|request|resource|revision|save) conflict, resource modified,
        (etag|version) mismatch, serialization failure, (queue|pool|buffer|disk) (is )?(full|exhausted),
        (too many|max) (connections|clients|sessions), capacity, ownership lost, rejected execution,
        circuit break\w+, circuit open, out of memory, pool timeout,
        (empty|full|closed) pool""",
    Category.TRANSIENT_TIMEOUT: "e?timed? out, deadline exceeded",
    Category.TRANSIENT_SERVICE: r"""
        unavailable, no \w+ available, overload\w*, maintenance, temporar\w+, transient, try again,
        (service|server|leader|brokers?|coordinator|replica|issuer|node|shard) (is )?(not available|down),
        (?<!non )(?<!not )(?<!no )(retry?i?able|recoverable error), retry later, bad gateway, not leader,
        not enough replicas, rebalanc\w+, shutting down, restarting, detach forced, connection forced,
        internal, (server|backend|processing) (error|failure|fault)""",
    Category.TRANSIENT_NETWORK: r"""
        connect(ion|ions|ivity)?, disconnect\w*, network, socket, unreachable, dns, communication,
        (host|server) not found, broken pipe, ^transport$, ^resolve$, econn\w+, proxy error,
        remote protocol, chunked encoding, incomplete read, status line, end of stream, broken resource""",
}
_PERMANENT = {
    Category.PERMANENT_AUTHORIZATION: r"""
        unauthori[sz]ed, unauthenticated, not (authori[sz]ed|authenticated|authed), forbidden,
        (access|permission|request) (is )?denied,
        (authentication|authorization|auth|login) (failed|failure|error),
        (authentication|authorization) exception, missing scope, token revoked, no permission,
        (invalid|bad) (credentials?|auth|api key|access key|grant|client|login|password|signature),
        insufficient (access|permissions?|privileges?|scope)""",
    Category.PERMANENT_CONFIGURATION: "improperly configured, configuration error",
    Category.PERMANENT_NOT_FOUND: "not found, does not exist, no such, resource missing",
    Category.PERMANENT_BUSINESS_RULE: """
        already exists, duplicate (value|key|entry|record), card declined, insufficient funds, is archived,
        failed precondition""",
    Category.PERMANENT_VALIDATION: r"""
        validation, required field, missing (required|parameter|argument), bad (request|user input),
        invalid (arguments?|param|parameters?|request|input|field|value|format|email|phone number),
        too (large|long|big), (?<!pool )(?<!queue )(size|length) (limit )?exceeded,
        unprocessable, constraint violation,
        illegal character, ^(multiple )?invalid$, malformed (query|request|id),
        ^out of range$, ^unimplemented$""",
    Category.PERMANENT_MALFORMED: r"""
        pars(e|er|ing), syntax error, decode error, (scanner|expat|yaml|unpack) (error|exception), malformed,
        unidentified image, bad g?zip, pdf (read|stream|syntax), invalid file, (empty|file) data,
        empty file, decompression bomb""",
}
# These only look transient: a bad time-out value, a size limit, a locked account.
_NOT_PASSING = r"""
    ^(invalid|missing|unsupported|illegal|malformed), size, length, depth, legal, (account|user) (is )?lock\w*
"""
# These only look permanent: they are about a reply, a server's state or the program itself.
_NOT_THE_REQUEST = """
    response, reply, output, header, state, session, host, server, leader, node, broker, coordinator, replica,
    template, module, package, plugin, backend, driver, executable, command, attribute, feature, cache,
    field does not exist, graph ql syntax, sql, delimiter
"""
_UNREADABLE = r"valid\w*, invalid, pars(e|er|ing), decod\w+, deserializ\w+, malformed"
_UNEXPLAINED = "internal, (server|backend) (error|failure|fault), soap (server|receiver)"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@lru_cache(maxsize=2048)
def transient_meaning(name: str) -> Category | None:
    return None if _has(name, _NOT_PASSING) else _first(name, _TRANSIENT)


@lru_cache(maxsize=2048)
def meaning(name: str) -> Category | None:
    """The category that a name stands for. `UNCLASSIFIED` where it must not be taken at its word."""
    transient = transient_meaning(name)
    # "Connection" is often only the subject, as in ConnectionForbidden.
    if transient not in (None, Category.TRANSIENT_NETWORK):
        return transient
    permanent = _first(name, _PERMANENT)
    if permanent and _has(name, _NOT_THE_REQUEST):
        return transient or Category.UNCLASSIFIED
    return permanent or transient


@lru_cache(maxsize=2048)
def is_about_a_bad_reply(name: str) -> bool:
    return _has(name, "response, reply") and _has(name, _UNREADABLE)


@lru_cache(maxsize=2048)
def is_unexplained(name: str) -> bool:
    """Whether it says only that the server failed, which may be an outage or a bug."""
    return _has(name, _UNEXPLAINED)


def _first(name: str, table: dict[Category, str]) -> Category | None:
    return next((category for category, phrases in table.items() if _has(name, phrases)), None)


def _has(name: str, phrases: str) -> bool:
    return pattern_of(phrases).search(" ".join(_WORD.findall(name[:100])).lower()) is not None


@cache
def pattern_of(phrases: str) -> re.Pattern[str]:
    # Words may run together, as in `ratelimited`.
    listed = re.split(r",\s", phrases)
    either = "|".join(re.sub(r"(?<=[a-z?)]) (?=[a-z(])", " ?", phrase.strip()) for phrase in listed)
    return re.compile(rf"\b(?:{either})\b")
