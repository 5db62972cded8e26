"""What counts as a secret: one rule for names, and one for text.

The rule for text finds the password of a login, and the value of any pair whose name is secret. Pairs are what queries,
connection strings, command lines, headers and printed mappings are made of. Where a secret may end in several places,
each reading is a secret, so the longest is masked.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator

MASK = "***"
SHORTEST_SECRET = 4  # looking for shorter text would garble every message and hide nothing

# A name is judged by its last word, as `token_count` is a count and `password_file` a file.
_SECRET_ENDINGS = ("password", "passwd", "passphrase", "secret", "credential", "apikey", "apitoken", "accesstoken")
_SECRET_WORDS = {"pwd", "pw", "pass", "token", "auth", "authorization", "creds", "cookie", "jwt"}
_KINDS_OF_KEY = {
    "api", "access", "account", "app", "auth", "client", "consumer", "encryption", "fernet", "hmac", "license",
    "master", "private", "secret", "service", "session", "signing", "ssh", "subscription",
}  # fmt: skip
_FORMS = {"value", "string", "str", "text", "json", "b64", "base64", "header", "prod", "dev", "test", "staging"}
# After one of these, the same words name a switch, a count, a token of a language or a pass over the data.
_ORDINARY_BEFORE = {
    "use", "has", "is", "no", "with", "skip", "require", "enable", "disable", "min", "max", "num", "n", "per",
    "pad", "bos", "eos", "unk", "sep", "cls", "mask", "start", "stop", "end", "special", "page", "next", "continuation",
    "first", "second", "last", "single", "forward", "backward", "low", "high", "band",
}  # fmt: skip
_TELLTALES = ("pass", "pw", "secret", "token", "auth", "cred", "cookie", "jwt", "key", "sig", "code")  # spare a search

_WHOLE_WORD = r"(?:\b|(?<=\\[nrt])|(?<=%[0-9A-Fa-f][0-9A-Fa-f])){}\b"  # an escape before it is no part of the word
_WHOLE_NUMBER = r"(?:(?<!\d)|(?<=%[0-9A-Fa-f]\d)){}(?!\d)"

_CLOSES = r"(?:[\s,:;)\]}>]|\.(?!\w)|$)"  # what follows the quote that ends a string
_IN_LOGIN = rf"(?!://|\"{_CLOSES})"
_USER = r"://(?P<user>[^\s/:\"\[?#]*)"
_HOST = r"@(?=(?P<host>[\w.-]*)(?P<more>/|:\d)?)"
_URL_LOGINS = (
    rf"{_USER}(?::(?!:)(?P<rest>(?:{_IN_LOGIN}\S)*))?{_HOST}",
    rf"{_USER}:(?![:\s])(?P<rest>(?:{_IN_LOGIN}(?!@[\w.-]+(?:/|:\d)|'[,)\]}}]).){{1,200}})(?<! ){_HOST}",  # with spaces
)
# With no scheme, only the address tells a login from a path or an e-mail address: Go's and Oracle's have these forms.
_SOCKET = r"@(?:tcp[46]?|unix)\("
_ADDRESS = rf"{_SOCKET}|@(?://\w|\((?i:description)|[\w.-]+:\d{{2,5}}(?![\w-]|[.:]\d))"
_BARE_LOGINS = (
    r"(?:(?<![^\s'\"=(\[,])|(?<=:thin:)|(?<=:oci:))(?!jdbc:|mailto:)[A-Za-z_][\w.$-]*+[:/](?!//)"
    rf"(?P<value>\"[^\"\n]{{1,200}}\"|(?:{_IN_LOGIN}\S){{1,200}})(?={_ADDRESS})",
    rf"(?<![^'\"=\n])\w[\w.-]*+:(?!//|\s)(?P<value>(?:{_IN_LOGIN}(?!{_SOCKET}).){{1,200}})(?={_SOCKET})",  # with spaces
)
_LISTED_PAIR = (
    r"(?:[\[(]|[)\]],)\s*+[(\[]b?['\"](?P<name>[\w.-]++)['\"], ?"
    r"b?(?P<quote>['\"])(?P<value>(?>(?:(?!(?P=quote))[^\\\n]|\\.)+))(?P=quote)(?=[)\]])"
)
_PAIR = r"(?<![\w.-])(?P<name>[\w.-]++)(?P<joint>['\"]?[ \t]*+[=:](?![=:/])[ \t]*+| (?=[^\s-]))"
_SCHEME = r"(?i:bearer|basic|token) +"
_NO_VALUE = r"(?:None|True|False|null)\b|''(?!')|\"\""
_CODE = r"[\w.]*[(\[{]"
_QUOTED = (
    r"b?'(?P<value>(?:[^'\\\n]|\\.|'')++)'",
    r"b?\"(?P<value>(?:[^\"\\\n]|\\.)++)\"",
    r"\{(?P<value>(?:[^{}'\"\n]|\}\})++)\}",
)
# A value ends where the next pair begins, and short of the punctuation of a sentence around it.
_NEXT_PAIR = r"[;&,][A-Za-z]\w{0,40}=|;[A-Z]\w{0,20}(?: [A-Z]\w{0,20}){1,3}="
_NEXT_FIELD = r";[ \t]*+(?:[A-Za-z][\w .-]{0,40}=|['\"\r\n]|$)"
# In these, `{inside}` holds anywhere but at the quote that closes a string around the pair.
_BARE = rf"(?P<value>(?:{_SCHEME})?(?:{{inside}}(?!{_NEXT_PAIR})\S)+(?<![.,:;)\]}}]))"
_TO_SPACE = r"(?P<value>(?:\\ |{inside}\S)+(?<![.,:;)\]}]))"
_TO_SEMICOLON = rf"(?P<value>(?:{{inside}}(?!{_NEXT_FIELD}).)+(?<![\s.,:;)]))"
_IN_QUERY = r"(?P<value>(?:{inside}[^\s&#])+(?<![.,:;)]))"
_REST_OF_LINE = r"(?P<value>(?>(?:{inside}\S)+))[ \t\r]*(?:\n|$)"


@functools.lru_cache(4096)
def is_secret_name(name: str) -> bool:
    """Whether a parameter, key, field or variable of this name holds a secret, whatever its value looks like."""
    *_, before, last = ["", "", *_words(name)]
    if before in _ORDINARY_BEFORE:
        return False
    if last in ("key", "keys"):
        return before in _KINDS_OF_KEY
    if last == "tokens":
        return before in (*_KINDS_OF_KEY, "bearer", "refresh")
    return last in _SECRET_WORDS or last.removesuffix("s").endswith(_SECRET_ENDINGS)


def is_credential(name: str, value: str) -> bool:
    """For the environment and a URL's query, which often carry a key under any name: there the value can tell."""
    return is_secret_name(name) or (_words(name)[-1:] == ["key"] and _looks_generated(value))


def is_common(secret: str) -> bool:
    """Whether it is a short word or number, which much that has nothing to do with it holds: `test` is in `pytest`."""
    return len(secret) < 8 and (secret.isalpha() or secret.isdecimal())


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """`text` without the given secrets, and without any credentials that it spells out."""
    for secret in sorted(secrets, key=len, reverse=True):  # one may hold another
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    pieces, position = [], 0
    for start, end, _ in sorted(_credentials(text)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def redact_message(text: str, secrets: Iterable[str]) -> str:
    """As `redact`, but a common secret is masked only as a whole word or number.

    Not for values, since a task may have joined a secret to other text.
    """
    given = list(secrets)
    text = redact(text, [secret for secret in given if not is_common(secret)])
    for secret in given:
        if len(secret) >= SHORTEST_SECRET and is_common(secret) and secret in text:
            text = re.sub((_WHOLE_NUMBER if secret.isdecimal() else _WHOLE_WORD).format(secret), MASK, text)
    return text


def credentials_in(text: str) -> set[str]:
    """The secrets that `text` spells out, as they are written and as a server gets them."""
    found = {secret for _, _, secret in _credentials(text) if secret.strip("*.")}
    if found:
        from urllib.parse import unquote  # slow to import, and seldom needed

        found |= {unquote(secret) for secret in found}
    return found


def without_scheme(secret: str) -> str:
    """The token of an `Authorization` header."""
    return re.sub(f"^{_SCHEME}", "", secret.strip())


def _words(name: str) -> list[str]:
    words = [word.lower() for word in re.findall(r"(?:[Bb](?:ase)?64)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    while len(words) > 1 and (words[-1] in _FORMS or words[-2:] == ["key", "id"]):
        words.pop()
    return words


def _looks_generated(value: str) -> bool:
    """Unlike a word, a date or the name of a file."""
    return len(value) >= 8 and not re.fullmatch(r"[A-Za-z_]{,19}|[^A-Za-z]*|.*\.[a-z]{2,7}|.*[\s,].*", value)


def _credentials(text: str) -> Iterator[tuple[int, int, str]]:
    """The start and end of each stretch to mask, with the secret in it."""
    lowered = text.lower()
    if "://" in text and "@" in text:
        for pattern in _URL_LOGINS:
            for match in re.finditer(pattern, text):
                yield from _login(match)
    if "@" in text and re.search(_ADDRESS, text):
        for pattern in _BARE_LOGINS:
            for match in re.finditer(pattern, text):
                yield *match.span("value"), match["value"].strip('"')
    if not any(word in lowered for word in _TELLTALES):
        return
    if "'," in text or '",' in text:
        for match in re.finditer(_LISTED_PAIR, text):
            if is_secret_name(match["name"]):
                yield *match.span("value"), without_scheme(match["value"])
    if "=" in text or ":" in text or "--" in text:
        position = 0
        while pair := re.compile(_PAIR).search(text, position):
            values = [value for value in _readings(pair) if value]
            ends = [value.end("value") for value in values] or [pair.end()]
            position = max(min(ends), max(ends) - 200)  # a longer reading may have run into the next secret's name
            for value in values:
                yield *value.span("value"), without_scheme(value["value"])


def _login(match: re.Match[str]) -> Iterator[tuple[int, int, str]]:
    """People leave `/`, `@` and spaces in a password unescaped, so it runs to the last `@` before the query."""
    user, rest, start = match["user"], match["rest"], match.start("user")
    is_web = match.string.endswith(("http", "https"), 0, match.start())
    if rest is None:  # elsewhere that is an account or a container, and no token
        if is_web:
            yield start, match.end("user"), user if _looks_generated(user) else ""
        return
    if _is_address(match, is_web):
        return
    if in_query := re.match(r"(.*)@[^@]*\?[\w.-]+=", rest):
        rest = in_query[1]
    yield start, match.start("rest") + len(rest), rest or user


def _is_address(match: re.Match[str], is_web: bool) -> bool:
    """Whether what looks like `user:password@` is a host, and then a path or a sentence that has an `@` in it."""
    user, rest, host, more = match.group("user", "rest", "host", "more")
    names_host = "." in user or "@" in user or user == "localhost"
    port = re.match(r"([1-9]\d{1,4})(?:[/?#]|[.,:;)'\"]* )", rest)
    if port and (int(port[1]) in (21, 22, 443) or 80 <= int(port[1]) < 90 or 1000 <= int(port[1]) < 65536):
        if names_host or (" " in rest and more != "/"):
            return True
        in_path = re.search(r"/@|/$|[?&#][\w.-]+=", rest) or ("." in host and rest.count("/") > 1)
        is_server = re.fullmatch(r"[A-Za-z][\w.-]*|\d+(?:\.\d+){3}", host) and (more or "." not in host)
        return is_web and bool(in_path or not is_server)
    if " " in rest and "." in host and not more:  # it may end in an e-mail address
        return names_host or bool(re.match(r"\S*(?:[/@]|[.,:;)] )", rest))
    return bool(port) and is_web and (names_host or (rest.endswith("/") and "@" not in rest))


def _readings(pair: re.Match[str]) -> list[re.Match[str] | None]:
    """What the value of a secret pair may be."""
    text, name, joint = pair.string, pair["name"], pair["joint"]
    in_query = joint == "=" and text.endswith(("?", "&", "#"), 0, pair.start())
    if not (in_query or is_secret_name(name)):
        return []
    open_quotes = "".join(quote for quote in "'\"" if text.find(quote, 0, pair.start()) >= 0)
    inside = f"(?![{open_quotes}]{_CLOSES})" if open_quotes else ""

    def value(pattern: str) -> re.Match[str] | None:
        return re.compile(pattern.replace("{inside}", inside)).match(text, pair.end())

    if in_query:
        words = _words(name) or [""]
        if is_secret_name(name) or name.lower() == "code" or words[-1] in ("sig", "signature"):
            return [value(_IN_QUERY)]
        found = value(_IN_QUERY) if words[-1] == "key" else None
        return [found] if found and is_credential(name, found["value"]) else []
    if (joint == " " and not name.startswith("--")) or value(_NO_VALUE):
        return []
    quoted = next(filter(None, map(value, _QUOTED)), None)
    if quoted and not text[quoted.end() : quoted.end() + 1].isalnum():
        return [quoted]
    head = text[max(0, pair.start() - 200) : pair.start()].rpartition("\n")[2]
    if joint == " " or value(_SCHEME):
        return [quoted, value(_BARE)]
    if "=" not in joint:  # after a colon comes a setting if the two fill a line, and otherwise a sentence
        return [quoted, None if head.strip(" \t-") else value(_REST_OF_LINE)]
    if joint != "=" and value(_CODE):
        return [quoted]
    if head.endswith(";") or ("=" in head and head.rstrip().endswith(";")):
        return [quoted, value(_TO_SEMICOLON)]
    is_first_field = value(rf"[^\n]{{1,200}}?{_NEXT_FIELD}")
    is_libpq = name.endswith("password") and not head.endswith(",") and value(r"\S{1,200}+(?!\S)")
    return [quoted, value(_BARE), is_first_field and value(_TO_SEMICOLON), value(_TO_SPACE) if is_libpq else None]
