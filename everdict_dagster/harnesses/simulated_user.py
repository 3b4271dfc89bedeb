"""A model that plays the user, and the harness that lets it talk with any agent."""

import uuid
from dataclasses import replace

from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.harnesses.turns import CONVERSATION_ID, TURN, add_turn
from everdict_dagster.providers.failures import ModelError
from everdict_dagster.providers.model import Model
from everdict_dagster.providers.protocols import Request
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base.errors import SetupError, suggest
from everdict_dagster.records.base.json import Json, digest
from everdict_dagster.records.base.templates import column_key, template_of
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.reasoning import without_reasoning
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.project import UserSpec

END = "[END]"
_ENDINGS = (END, "###STOP###")
"""The second is tau-bench's, whose users' instructions may ask for it."""
_RULES = f"""You play a person who is talking with an AI agent. Write that person's next message and nothing else.
Keep to the instructions below. Give a detail only when it is needed, and invent none that they lack.
Never do the agent's work for it. Agreeing to something does not make it done: wait until the agent has done it.
When the goal is met, or plainly cannot be, reply with {END} alone.

Instructions:
"""


class UserFailedError(Exception):
    """It says nothing about the agent."""


class SimulatedUser:
    def __init__(self, spec: UserSpec, model: Model, scrub: Scrubber) -> None:
        self.model, self.max_turns, self._scrub = model, spec.max_turns, scrub
        self._template = template_of(spec.instructions)
        provider, _, name = model.endpoint  # not its address, which may differ from machine to machine
        self.digest = digest([_RULES, spec.instructions, spec.max_turns, provider, name, model.spec.params])

    def why_not_runnable(self, case: Case) -> str | None:
        columns = self._columns(case)
        for name in self._template.required:
            if not columns.get(column_key(name), "").strip():
                hint = "" if column_key(name) in columns else suggest(name, ["task", *case.metadata])
                return f"nothing fills {{{name}}} in the `instructions` of the suite's `user`.{hint}".rstrip(".")
        return None

    def _columns(self, case: Case) -> dict[str, str]:
        own = {"expected": case.expected or ""} if "expected" in self._template.column_keys else {}
        return case.columns(self._template.column_keys) | own

    def instructions(self, case: Case) -> str:
        return self._template.fill({"task": case.task}, self._columns(case))

    async def reply(self, case: Case, conversation: list[dict[str, Json]], usage: Usage) -> str:
        """The model writes as the assistant, so the roles are swapped."""
        messages = [{"role": "user", "content": "(The conversation begins.)"}]
        for message in conversation:
            role = {"user": "assistant", "assistant": "user"}.get(chat.role_of(message) or "")
            if role and (said := without_reasoning(chat.said_in(message)).strip()):
                messages.append({"role": role, "content": self._scrub(said)})
        if messages[-1]["role"] != "user":
            messages.append({"role": "user", "content": "(The agent says nothing.)"})
        try:
            answer = await self.model.ask(Request(list(messages), _RULES + self.instructions(case)), usage)
        except ModelError as failure:
            raise UserFailedError(str(failure)) from None
        text = without_reasoning(answer.text).strip()
        if answer.flaw or not text:
            raise UserFailedError(f"Its reply {answer.flaw or 'was empty'}.")
        return text


class ConversationHarness:
    """The task opens the conversation. The agent is run once for each turn, with all that was said before."""

    def __init__(self, agent: Harness, user: SimulatedUser) -> None:
        self._agent, self._user = agent, user

    def prepare(self) -> None:
        if self._user.model.missing_key:
            raise SetupError(self._user.model.missing_key)
        self._agent.prepare()

    async def run(self, case: Case) -> Run:
        metadata = case.metadata | {CONVERSATION_ID: str(uuid.uuid4())}
        asked, said, whole = case, case.conversation, None
        for number in range(1, self._user.max_turns + 1):
            asked = asked.replace(metadata=metadata | {TURN: number})
            whole = add_turn(whole, turn := await self._agent.run(asked), asked)
            if whole.status != "completed":
                break
            if number == self._user.max_turns:
                whole.trace.append(traces.user_event("The conversation reached `maxTurns`.", whole.duration_ms))
                break
            said = [*said, {"role": "assistant", "content": turn.answer or ""}]
            if (text := await self._next_message(case, said, whole)) is None:
                break
            asked = case.replace(task=text, messages=said, choices=[], images=[])
            said = [*said, {"role": "user", "content": text}]
        assert whole is not None
        return replace(whole, case=case, user_digest=digest([self._user.digest, self._user.instructions(case)]))

    async def _next_message(self, case: Case, said: list[dict[str, Json]], run: Run) -> str | None:
        """None if there is to be none. The trace gets what the call cost, and why."""
        usage, text = Usage(), None
        try:
            reply = await self._user.reply(case, said, usage)
        except UserFailedError as failure:
            run.status = "infra_failed"
            note = run.error = f"The simulated user failed. {failure}"
        else:
            if any(ending in reply for ending in _ENDINGS):
                note = f"The simulated user ended the conversation: {reply}"
            else:
                note, text = "The simulated user goes on.", reply
        run.trace.append(traces.user_event(note, run.duration_ms, usage))
        return text

    async def close(self) -> None:
        await self._user.model.close()
        await self._agent.close()
