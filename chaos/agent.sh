# Behaves as $KIND says, and writes down what it does: these records are what Reins is judged by.
# Whatever it starts has $MARK and the digits of its rollout's id as arguments, which `sleep` adds up.
record() { echo "$REINS_ROLLOUT_ID $1" >> "$RECORDS"; }
linger="sleep $MARK 0.$(echo "$REINS_ROLLOUT_ID" | tr -d a-f)"
ask() {
  curl -sf -m "$1" -H "authorization: Bearer $OPENAI_API_KEY" -d "{\"messages\":[{\"role\":\"user\",\"content\":\"$2\"}]}" \
    "$OPENAI_BASE_URL/chat/completions" | grep -q 42
}
# It goes on after a failed call, as many agents do, and then has no reward.
ask_twice() { ask "$1" first; missed=$?; ask "$1" second && [ $missed = 0 ] && echo "$NUMBER" > "$REINS_REWARD_FILE"; }

record start
case $KIND in
  succeed) echo "$NUMBER" > "$REINS_REWARD_FILE" ;;
  ask) ask_twice 600 ;;
  ask-impatiently) ask_twice 2 ;;
  fail) record "exit $NUMBER"; exit "$NUMBER" ;;
  crash) setsid $linger & record "signal SIGKILL"; kill -KILL $$ ;;
  flood) yes | head -c 3000000; yes | head -c 300000 >&2 ;;
  escape) (env -i setsid sh -c "$linger &" </dev/null >/dev/null 2>&1 &) ;;
  escape-stubborn) setsid sh -c "trap '' TERM; exec $linger" & sleep 0.02 ;;
  escape-forking) setsid sh -c "trap 'setsid $linger & exit' TERM; $linger & wait" & sleep 0.02 ;;
  hang) setsid $linger & $linger ;;
  hang-politely) trap 'exit 0' TERM; $linger & wait ;;
  hang-stubbornly) trap '' TERM; $linger ;;
esac
record "exit 0"
