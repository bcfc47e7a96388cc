#!/bin/bash
# This runs in a sandbox of its own, which has nothing of the agent's but the artifact.
if [ "$(cat /app/total.txt)" = 42 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
