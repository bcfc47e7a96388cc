"""One call, on the official client."""

import json
import sys

from openai import OpenAI

messages = [{"role": "user", "content": json.load(sys.stdin)["question"]}]
print(OpenAI().chat.completions.create(model="scripted", messages=messages).choices[0].message.content)
