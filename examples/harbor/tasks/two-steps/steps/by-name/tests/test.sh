#!/bin/bash
if [ "$(sh /app/greet.sh Ada)" = "Hello Ada" ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
