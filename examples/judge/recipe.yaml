command: [node, agent.js]
hide: [rubric]
check: node judge.js
# The judge runs none of the agent's work, so if it gives no reward, the rollout has no score.
check_faults: infrastructure
