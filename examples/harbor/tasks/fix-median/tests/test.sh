#!/bin/bash
# Several rewards. The code runs in a child, which only prints its answer.
passes() { [ "$(python3 -c "from stats import median; print(float(median($1)))")" = "$2" ] && echo 1 || echo 0; }
unsorted=$(passes "[9, 1, 5]" 5.0) even=$(passes "[1, 2, 3, 4]" 2.5)
echo "{\"reward\": $((unsorted * even)), \"unsorted\": $unsorted, \"even\": $even}" > /logs/verifier/reward.json
