"""Drives Agent Lightning's own rollout manager as its trainer does, and prints what it got."""

import json
import sys

from agentlightning.verl.agl_rollout_manager import AglAsyncRolloutManager, AglRolloutManager

form, url, key, model_url, poll_seconds = sys.argv[1:]
manager = (AglRolloutManager if form == "synchronous" else AglAsyncRolloutManager)(
    agl_base_url=url,
    agl_key=key,
    model="Qwen/Qwen2.5-7B-Instruct",
    step=1,
    train_rollout_n=2,
    poll_interval_seconds=float(poll_seconds),
    local_agent_class="agent:Agent",
    local_env_map={"NUMBER": "input.number"},
)
manager.register_model([model_url])
data = {"number": [1, 2, 3]}
if form == "synchronous":
    done = manager.enqueue_and_wait_until_completed(data, is_train=True)
else:
    done, carried = manager.enqueue_and_wait_until_group_completed(data, [], is_train=True, target_finished_group_num=2)
    done += manager.enqueue_and_wait_until_group_completed({}, carried, is_train=True, target_finished_group_num=1)[0]
manager.delete_model()

done.sort(key=lambda rollout: rollout.input["number"])
print(
    json.dumps(
        [rollout.model_dump(mode="json", include={"rollout_state", "final_reward", "triplets"}) for rollout in done]
    )
)
