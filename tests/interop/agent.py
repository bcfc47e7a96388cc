"""Asks the model once, and posts its task's number as the reward. It outwaits a gateway's restart."""

import json
import os
import time
import urllib.request


def post(url, body):
    headers = {"authorization": f"Bearer {os.environ['AGL_KEY']}", "content-type": "application/json"}
    for _ in range(300):
        try:
            return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
        except OSError:
            time.sleep(0.1)
    raise TimeoutError(url)


class Agent:
    def run(self):
        post(f"{os.environ['AGL_OPENAI_BASE_URL']}/chat/completions", {"messages": []})
        post(os.environ["AGL_EVENT_URL"], {"event_type": "reward", "data": {"value": int(os.environ["NUMBER"])}})
