"""Code judges that call their model through the relay."""

from tests.support.samples import code_judge

START = """
import json, os, sys
context = json.load(open(sys.argv[1]))
ask = dict(model=os.environ["EVERDICT_JUDGE_MODEL"], max_tokens=20)
ask["messages"] = [{"role": "user", "content": context["output"]}]
def verdict(detail): print(json.dumps({"metric": "judge", "value": 1, "pass": True, "detail": detail}))
"""


SCRIPTS = {
    "openai": START
    + "import openai\nverdict(openai.OpenAI().chat.completions.create(**ask).choices[0].message.content)",
    "anthropic": START + "import anthropic\nverdict(anthropic.Anthropic().messages.create(**ask).content[-1].text)",
}


NODE = """
const { OPENAI_BASE_URL, OPENAI_API_KEY, EVERDICT_JUDGE_MODEL: model } = process.env;
const body = JSON.stringify({ model, max_tokens: 20, messages: [{ role: "user", content: "Hello" }] });
const headers = { authorization: `Bearer ${OPENAI_API_KEY}` };
const reply = await (await fetch(`${OPENAI_BASE_URL}/chat/completions`, { method: "POST", headers, body })).json();
console.log(JSON.stringify({ metric: "judge", value: 1, pass: true, detail: reply.choices[0].message.content }));
"""


def relayed(source, **spec):
    return code_judge(source, model={"ref": "m"}, **spec)
