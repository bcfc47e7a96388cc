"""An agent with one tool, a calculator. It knows nothing of Reins or of training."""

import json
import os
import re
import sys

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam

PRODUCT = re.compile(r"(\d+) *(?:times|[*x]) *(\d+)")
client = OpenAI()
messages: list[ChatCompletionMessageParam] = [
    {"role": "system", "content": "Write the sum, like 5 * 3."},
    {"role": "user", "content": json.load(sys.stdin)["question"]},
]


def ask() -> str:
    answer = client.chat.completions.create(model=os.environ["REINS_MODEL"], messages=messages, max_tokens=10)
    reply = answer.choices[0].message.content or ""
    messages.append({"role": "assistant", "content": reply})
    return reply


reply = ask()
if product := PRODUCT.search(reply):
    messages.append({"role": "user", "content": f"Calculator: {int(product[1]) * int(product[2])}"})
    reply = ask()
print(next(iter(re.findall(r"\d+", reply)), "no answer"))
