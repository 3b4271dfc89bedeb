"""Asks a model whether the answer is polite. This is plain SDK code: the relay supplies the address and the key."""

import json
import os
import sys
from pathlib import Path

from openai import OpenAI

context = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
exchange = {"customer": context["case"]["task"], "agent": context.get("output")}

reply = OpenAI().chat.completions.create(
    model=os.environ["EVERDICT_JUDGE_MODEL"],
    messages=[
        {"role": "system", "content": "Is the support agent polite to the customer in this exchange?"},
        {"role": "user", "content": json.dumps(exchange)},
    ],
    response_format={
        "type": "json_schema",
        "json_schema": {
            "name": "politeness",
            "strict": True,
            "schema": {
                "type": "object",
                "properties": {"polite": {"type": "boolean"}},
                "required": ["polite"],
                "additionalProperties": False,
            },
        },
    },
)

polite = json.loads(reply.choices[0].message.content)["polite"]
print(json.dumps({"graderId": "polite", "metric": "judge", "value": int(polite), "pass": polite}))
