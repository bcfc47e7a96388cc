# As gsm8k-curl.sh, with a client that loads no libraries. So most of what it measures is Reins.
exec busybox wget -qO- "$OPENAI_BASE_URL/chat/completions" --header "authorization: Bearer $OPENAI_API_KEY" \
  --post-data "{\"messages\": $MESSAGES}"
