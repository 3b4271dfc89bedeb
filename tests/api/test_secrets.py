"""No secret of the environment is stored, whoever quotes it and wherever a text is cut."""

import pytest

from tests.support.samples import MATCH, builtin, numbered_cases

SECRETS = {
    "SEARCH_API_KEY": ("tvly-Zq81kXw04Ppd", "tvly-Zq81kXw04Ppd"),
    "DATABASE_URL": ("postgresql://app:Xk9%40vTqLm2@db/shop", "Xk9@vTqLm2"),
    "PGPASSWORD": ('Qw"7zLp\\4nVx', 'Qw"7zLp\\4nVx'),
    "GIT_URL": ("https://ghp_Zq81kXw04PpdRr57@example.com/r.git", "ghp_Zq81kXw04PpdRr57"),
    "APP_PASSWORD": ("Zq81 kXw0&4Ppd", "Zq81+kXw0%264Ppd"),
    "GOOGLE_CREDENTIALS": ('{"type": "service_account", "private_key": "Zq81kXw0\\n4PpdRr57"}', "Zq81kXw0\n4PpdRr57"),
    "API_KEYS": ("Hh27xQm0Lp9Z,Zq81kXw04Ppd", "Zq81kXw04Ppd"),
    "QUEUE": ("Endpoint=sb://q;SharedAccessKey=Jd82hQnZ0w;Entity=a", "Jd82hQnZ0w"),
}


def pieces_in(text, secret):
    pieces = [secret[start : start + 5] for start in range(len(secret) - 4)]
    return [piece for piece in pieces if piece in text]


def everything(folder):
    folder.cli("report", "s", "e", "r.html", "r.xml")
    stored = [folder.rows(f"FROM stored.{table}") for table in ("runs", "scores", "scorecards")]
    return str(stored) + (folder.path / "r.html").read_text() + (folder.path / "r.xml").read_text()


@pytest.fixture(params=SECRETS)
def secret(request, monkeypatch):
    value, secret = SECRETS[request.param]
    monkeypatch.setenv(request.param, value)
    monkeypatch.setenv("WHAT_IS_TOLD", secret)
    return secret


TELLS = """
    import os
    from everdict_dagster import record_tool_call
    def answer(case):
        told = os.environ["WHAT_IS_TOLD"]
        record_tool_call("search", {"with": told}, {"echo": told})
        if case.id == "c0":
            return "fine"
        raise ConnectionError("x" * 3977 + told + "y" * 9000 + repr(told))
"""


@pytest.mark.slow
def test_an_agent_and_a_judging_agent_leave_no_piece_of_one(folder, secret):
    judge = {"id": "q", "kind": "harness", "harness": "agent", "rubric": "Good?"}
    folder.agent(TELLS, numbered_cases(2)).suite(judge).open().evaluate("s", name="e")
    seen = everything(folder)
    assert "[key]" in seen
    assert pieces_in(seen, secret) == []


def test_an_import_leaves_none(folder, secret):
    folder.suite(MATCH).imported([{"task": secret, "output": f"Use {secret}.", "note": secret}])
    assert pieces_in(everything(folder), secret) == []


@pytest.mark.parametrize("kept", [2000, 16_000])
def test_a_command_leaves_none_where_its_log_is_cut(folder, monkeypatch, kept):
    monkeypatch.setenv("AGENTS_OWN", secret := "Zq81kXw04PpdRr57")
    command = f'printf %s "$S" >&2; head -c {kept - 8} /dev/zero | tr "\\0" x >&2; exit 1'
    harness = {"id": "agent", "kind": "command", "command": command, "env": {"S": {"secretRef": "AGENTS_OWN"}}}
    folder.agent("", numbered_cases(1)).configure(harnesses=[harness], runtime="local").suite()
    assert folder.open().evaluate("s", name="e").verdict.failed == 1
    assert pieces_in(everything(folder), secret) == []


def test_ordinary_words_and_settings_stay(folder, monkeypatch, tmp_path):
    settings = {
        "POSTGRES_PASSWORD": "postgres",
        "SORT_KEY": "created_at",
        "S3_OBJECT_KEY": "reports/2024.csv",
        "MAX_TOKENS": "4096",
        "TOKEN_URL": "https://example.com/oauth2",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path),
    }
    for name, value in (settings | {"DATABASE_URL": "postgresql://postgres:postgres@db/shop"}).items():
        monkeypatch.setenv(name, value)
    folder.suite().imported([{"output": text} for text in (*settings.values(), "postgresql://postgres:postgres@db")])
    assert {answer for (answer,) in folder.rows("SELECT answer FROM runs")} == {
        *settings.values(),
        "postgresql://postgres:[key]@db",
    }


def test_half_a_surrogate_pair_costs_no_run(folder):
    source = """
        from everdict_dagster import record_tool_call, record_usage
        def answer(case):
            record_tool_call("bad\\ud83d", {"\\ud83d": "\\ud83d"}, "\\ud83d")
            record_usage("\\ud83d", 1, 1)
            if case.id == "c1":
                raise ValueError("\\ud83d")
            return case.task
    """
    card = folder.agent(source, numbered_cases(2)).suite(MATCH).open().evaluate("s")
    assert (card.verdict.passed, card.verdict.failed) == (1, 1)
    assert folder.rows("SELECT DISTINCT name FROM events WHERE kind = 'tool_call'") == [("bad?",)]


@pytest.mark.parametrize(
    "judge",
    [
        builtin("regex", pattern=r"tvly-\w+", absent=True),
        builtin("regex", pattern=r"tvly-\w+"),
        builtin("json-schema", schema={"properties": {"key": {"pattern": "^tvly-"}}}),
        builtin("tool-calls", expect=[{"name": "search", "args": {"key": "tvly-Zq81kXw04Ppd"}}]),
    ],
)
def test_removing_one_decides_no_check(folder, monkeypatch, judge):
    monkeypatch.setenv("SEARCH_API_KEY", "tvly-Zq81kXw04Ppd")
    agent = """
        import os
        from everdict_dagster import record_tool_call
        def answer(case):
            record_tool_call("search", {"key": os.environ["SEARCH_API_KEY"]}, "found")
            return {"key": os.environ["SEARCH_API_KEY"]}
    """
    card = folder.agent(agent, numbered_cases(1)).suite(judge).open().evaluate("s")
    assert card.verdict.undecided == 1
    assert "held a secret" in card.problems[0].detail
