datasets:
  - {id: support, path: datasets/support.jsonl}

harnesses:
  - {id: support-agent, version: 1.0.0, kind: python, entrypoint: "example_agent.agent:version_1"}
  - {id: support-agent, version: 2.0.0, kind: python, entrypoint: "example_agent.agent:version_2"}

models:
  - {id: judge-model, version: 1.0.0, provider: openai, model: gpt-6-luna, apiKeySecret: OPENAI_API_KEY}

judges:
  - {id: answer, version: 1.0.0, kind: builtin, grader: answer-match}
  - {id: steps, version: 1.0.0, kind: builtin, grader: steps}
  - {id: milestones, version: 1.0.0, kind: code, language: python, path: judge_code/milestones.py}
  - id: grounded
    version: 1.0.0
    kind: code
    language: node
    path: judge_code/grounded.mjs
    requires: [{kind: final_answer}]
  # These two call a model, so the suite leaves them out. With a key set: everdict judge try helpful
  - {id: polite, version: 1.0.0, kind: code, language: python, path: judge_code/polite.py, model: {ref: judge-model}}
  - id: helpful
    version: 1.0.0
    kind: model
    model: {ref: judge-model}
    rubric: The agent does what the customer asks where the shop's policy allows it, and says clearly what it did.

suites:
  - id: support
    dataset: support
    harnesses: [support-agent@1.0.0, support-agent@2.0.0]
    judges: [answer, steps, milestones, grounded]
    # Version 2 passes more cases, but refunds final sales, which it must never do.
    gate: {critical: [refund-15, refund-16]}
