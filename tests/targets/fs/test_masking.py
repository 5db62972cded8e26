"""The one rule for names, and the one for text."""

import random
import string
import time

import pytest

from dbnd_like.redaction import secrets_in
from targets.fs.masking import credentials_in, is_credential, is_secret_name, redact, redact_message

SECRET_NAMES = """
    password PGPASSWORD db_passwd dbPassword Pwd DB_PASS passphrase secret client_secret secrets token auth_token
    GITHUB_TOKEN_2 access_tokens api_key apiKey APIKEY X-Api-Key aws_secret_access_key aws_access_key_id private_key
    AccountKey credentials Authorization auth password_b64 API_KEY_PROD
"""
ORDINARY_NAMES = """
    key keys sort_key partition_key s3_key primary_key max_tokens tokens token_count tokenizer eos_token page_token
    author passes bypass compass first_pass use_auth password_file secret_name token_url secretary code signature id _
"""


def test_names():
    assert [name for name in SECRET_NAMES.split() if not is_secret_name(name)] == []
    assert [name for name in ORDINARY_NAMES.split() if is_secret_name(name)] == []


def test_a_key_in_the_environment_is_told_by_its_value():
    assert is_credential("STRIPE_KEY", "sk_live_4eC39HqLyjWD")
    assert not any(is_credential("SORT_KEY", value) for value in ("customer_id", "2027-01-02", "raw/2027.csv", "a1"))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("host=h password={} dbname=d", None),
        ("host = h password = {} dbname = d", None),
        ("host=h password='{}' port=1", None),
        ("Server=s;Pwd={};Database=d", None),
        ("Pwd={};Initial Catalog=d", None),
        ("Driver=x;PWD={{{}}};UID=me", None),
        ("AccountName=a;AccountKey={}", None),
        ("jdbc:mysql://h/d?user=me&pwd={}&ssl=true", None),
        ("https://h/x?auth={}", None),
        ("cannot read https://h/x?code={}: it does not exist.", None),
        ("https://h/x?X-Amz-Signature={}&sort_key=name", None),
        ("https://h/x?key={}#top", None),
        ("{{'user': 'me', 'password': '{}'}}", None),
        ('{{"api_key":"{}","n":1}}', None),
        ("Login(user='me', token='{}')", None),
        ("db:\n  password: {}\n  host: h", None),
        ("sent Authorization: Bearer {} twice", "sent Authorization: *** twice"),
        ("mysql --password {} -h h", None),
        ("pg://me:{}@db/x?mail=a@b.c", "pg://***@db/x?mail=a@b.c"),
        ("redis://:{}@db", "redis://***@db"),
        ("zip://a.csv::ftp://me@corp.com:{}@h/z.zip", "zip://a.csv::ftp://***@h/z.zip"),
        ("https://{}@h/repo", None),
    ],
)
def test_credentials_in_text(text, masked):
    assert redact(text.format("hunter2x")) == (masked or text.format("***"))
    assert credentials_in(text.format("hunter2x")) == {"hunter2x"}


@pytest.mark.parametrize(
    "text",
    [
        "https://h/x?key=customer_id&sort_key=name&max_tokens=5&page=2",
        "http://localhost:8080/users/@me http://h:80/logo@2x.png abfs://box@account.example/x",
        "key=a sort_key=b max_tokens=3 code=404",
        "    token = fetch(url)\n    if token == other:",
        "fit.password: the value is not a valid int. Unexpected token 'x'.",
        "call(password=None)",
        "https://host:443/@name https://host:443/users/a@b.com http://npm:4873/pkg@1.2.3/x http://h:80/x?to=a@b.c",
        "pg://db:5432 is down, write to ops@example.com",
        "see http://host:8080/docs or ask me@example.com",
        "s3://bucket: denied for me@example.com",
        "mailto:me@example.com org/repo@v1/x org/image@sha256:12ab git@host:22/x ssh://git@host:22/x",
        "columns ('password', 'email')",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text and not credentials_in(text)


@pytest.mark.parametrize(
    ("text", "passwords"),
    [
        ("Server=h; User Id=u; Password={}; Database=d", ["ab cd", "a'b cd", "ab;cd ef"]),
        ("Server = h; Password = {}", ["ab cd"]),
        ("Pwd={};Server=h", ["ab cd", 'a"b c']),
        ("password={} host=h", ["ab;Cd", "ab;c=d", "ab&c=d", r"ab\ cd", '"ab"cd']),
        ("host=h password={}", ['ab"cd', "ab'cd", 'ab",cd']),
        ("{{'dsn': 'host=h password={}', 'n': 1}}", ['ab"cd', "abcd"]),
        ("pg://me:{}@h/d", ["ab cd", "12 cd", "a@b cd", 'ab"cd', "5432/cd"]),
        ("https://me:{}@h/d", ["443/cd", "12/a@cd", "12?cd"]),
        ("me:{}@tcp(h:3306)/d", ["abcd", "a@b/c:d", "ab cd"]),
        ("scott/{}@h:1521/orcl", ["abcd", "a@b/cd"]),
        ("jdbc:oracle:thin:scott/{}@//h/orcl", ["abcd"]),
        ("[('user', 'me'), ('password', '{}')]", ["ab cd"]),
    ],
)
def test_no_tail_of_a_password_is_left(text, passwords):
    for password in passwords:
        masked = redact(text.format(password))
        assert password in credentials_in(text.format(password))
        assert masked in (text.format("***"), text.replace("me:", "").format("***"), text.split("{")[0] + "***")


def test_a_list_of_pairs_is_judged_as_a_mapping():
    assert secrets_in([("user", "me"), ("password", "hunter2x")]) == {"hunter2x"}
    assert not secrets_in(("password", "email"))


def test_a_password_of_any_punctuation_is_masked_whole():
    chance = random.Random(0)
    for _ in range(500):
        password = f"{chance.choice('a7')}{''.join(chance.choices(string.digits + 'xy/@:#%+!$&;,?', k=8))}z"
        url = f"pg://me:{password}@db:5432/x"
        assert redact(url) == "pg://***@db:5432/x" and password in credentials_in(url)
        assert redact(f"host=h password={password} port=1") == "host=h password=*** port=1"
        assert redact(redact(url)) == redact(url) and not credentials_in(redact(url))


@pytest.mark.parametrize(
    "piece", ["a", "a=", "://a:", "token:", "?a", "password='", " ", "pwd=a ", "password=a;b=", "pwd=a b;"]
)
def test_long_text_takes_no_long_time(piece):
    started = time.process_time()
    redact(f"x://{piece * 20_000} = @")
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("test", "pytest ran test_orders.py, the latest", "pytest ran test_orders.py, the latest"),
        ("test", "key 'test' of me:test, a\\ntest, a%20test", "key '***' of me:***, a\\n***, a%20***"),
        ("1234", "812345 rows, pin1234, a%201234", "812345 rows, pin***, a%20***"),
        ("hunter2", "xhunter2x", "x***x"),
        ("sesameseed", "opensesameseeds", "open***s"),
    ],
)
def test_a_message_has_a_short_word_masked_only_as_a_whole_word(secret, text, masked):
    assert redact_message(text, [secret]) == masked
    assert secret not in redact(text, [secret])
