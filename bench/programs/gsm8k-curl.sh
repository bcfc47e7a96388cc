# One call, with the question that Reins has written as JSON.
exec curl -sf "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" -d "{\"messages\": $MESSAGES}"
