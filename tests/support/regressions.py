"""Reports on a run with hostile text."""

from tests.support.samples import MATCH, answers

HOSTILE = '=cmd|"x"\n<script>document.title="owned"</script>'
HOSTILE += "<img src=http://127.0.0.1:9/x> ![a](http://127.0.0.1:9/y) | \x01 ]]>"


def write_reports(folder):
    hostile = {"id": "<b>|id", "task": HOSTILE, "expected": "x", "tags": ["<i>|`"]}
    folder.suite(MATCH).imported([*answers(range(3)), hostile | {"output": "x"}], "before")
    folder.write("after.jsonl", [hostile | {"output": HOSTILE}, *answers(range(2, 4))])
    files = [f"--report=out/r.{ending}" for ending in ("html", "md", "xml", "csv", "parquet")]
    folder.cli("import", "s", "after.jsonl", "--name", "after", "--baseline", "before", *files)
    return folder.path / "out"
