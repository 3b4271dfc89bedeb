"""An agent in conversation with its suite's simulated user."""

import warnings
from dataclasses import replace

from everdict_dagster.harnesses.simulated_user import ConversationHarness, SimulatedUser
from everdict_dagster.operations.build.harnesses import Agent
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import EverdictWarning
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.specs.project import UserSpec


def with_user(context: Context, agent: Agent, spec: UserSpec) -> Agent:
    resolved = Resolved()
    user = SimulatedUser(spec, bind_model(context, spec.model, spec.provider, resolved), agent.harness.scrub)
    if agent.service and not agent.service.is_told_of_turns:
        problem = (
            f"The request of the harness {agent.ref.id!r} has no {{messages}}, {{history}} or {{conversation_id}}, so "
            "its service can tell which turns belong together only by the header x-conversation-id."
        )
        warnings.warn(problem, EverdictWarning, stacklevel=1)

    def why_not_runnable(case: Case) -> str | None:
        if agent.kind.in_box and case.env and case.env.source:
            return "it has a repository, and the work on that would be lost between the turns of a conversation"
        return user.why_not_runnable(case) or (agent.why_not_runnable(case) if agent.why_not_runnable else None)

    return replace(
        agent,
        harness=agent.harness.with_inner(lambda inner: ConversationHarness(inner, user)),
        entries=[*agent.entries, *resolved.entries],
        why_not_runnable=why_not_runnable,
        user=user,
    )
