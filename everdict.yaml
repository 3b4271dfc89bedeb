datasets:
  - {id: support, path: datasets/support.jsonl}

harnesses:
  - {id: support-agent, version: 1.0.0, kind: python, entrypoint: "example_agent.agent:version_1"}
  - {id: support-agent, version: 2.0.0, kind: python, entrypoint: "example_agent.agent:version_2"}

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

suites:
  - id: support
    dataset: support
    harnesses: [support-agent@1.0.0, support-agent@2.0.0]
    judges: [answer, steps, milestones, grounded]
