# Behaves as $KIND says, and writes down what it does: these records are what Reins is judged by.
# Whatever it starts has $MARK and the digits of its rollout's id as arguments, which `sleep` adds up.
record() { echo "$REINS_ROLLOUT_ID $1" >> "$RECORDS"; }
linger="sleep $MARK 0.$(echo "$REINS_ROLLOUT_ID" | tr -d a-f)"

record start
case $KIND in
  succeed) echo "$NUMBER" > "$REINS_REWARD_FILE" ;;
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
