"""Serves a transformers model as vLLM does, as far as training needs: chat completions with token ids.

It runs inside the trainer, on the weights being trained, so nothing has to be copied after a step.
"""

import json
import queue
import threading
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import torch

Json = dict[str, Any]
BATCH_MAX = 64
# A batch is generated once no call has come for this long.
GATHER_SECONDS = 0.25


class ModelServer(ThreadingHTTPServer):
    request_queue_size = BATCH_MAX

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.model, self.tokenizer = model, tokenizer
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls: queue.Queue[tuple[Json, Future[Json]]] = queue.Queue()
        for work in (self.serve_forever, self.answer_forever):
            threading.Thread(target=work, daemon=True).start()

    def answer_forever(self) -> None:
        while True:
            batches: dict[tuple[float, int], list[tuple[Json, Future[Json]]]] = {}
            for request, answer in self.gather():
                settings = (request.get("temperature", 1.0), request.get("max_tokens", 64))
                batches.setdefault(settings, []).append((request, answer))
            for (temperature, max_tokens), calls in batches.items():
                try:
                    completions = self.generate([request for request, _ in calls], temperature, max_tokens)
                except Exception as error:
                    for _, answer in calls:
                        answer.set_exception(error)
                else:
                    for (_, answer), completion in zip(calls, completions, strict=True):
                        answer.set_result(completion)

    def gather(self) -> list[tuple[Json, Future[Json]]]:
        calls = [self.calls.get()]
        while len(calls) < BATCH_MAX:
            try:
                calls.append(self.calls.get(timeout=GATHER_SECONDS))
            except queue.Empty:
                break
        return calls

    def generate(self, requests: list[Json], temperature: float, max_tokens: int) -> list[Json]:
        chats = [request["messages"] for request in requests]
        prompts = self.tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        inputs = self.tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        # Without top_k=0, transformers samples from 50 tokens, which is not the policy being trained.
        sampling = {"do_sample": True, "temperature": temperature, "top_k": 0, "top_p": 1.0}
        output = self.model.generate(
            **inputs.to(self.model.device),
            **(sampling if temperature > 0 else {"do_sample": False}),
            max_new_tokens=max_tokens,
            use_cache=True,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens = output.sequences[:, inputs["input_ids"].shape[1] :]
        log_probs = torch.stack(output.logits, 1).log_softmax(-1).gather(-1, tokens[..., None])[..., 0]
        rows = zip(requests, prompts, tokens.tolist(), log_probs.tolist(), strict=True)
        return [self.completion(*row) for row in rows]

    def completion(self, request: Json, prompt: list[int], tokens: list[int], log_probs: list[float]) -> Json:
        is_whole = self.tokenizer.eos_token_id in tokens
        if is_whole:
            tokens = tokens[: tokens.index(self.tokenizer.eos_token_id) + 1]
        text = self.tokenizer.decode(tokens, skip_special_tokens=True)
        chances = [
            {"token": self.tokenizer.decode(token), "logprob": log_prob, "top_logprobs": []}
            for token, log_prob in zip(tokens, log_probs, strict=False)
        ]
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": text},
            "finish_reason": "stop" if is_whole else "length",
            "token_ids": tokens,
            "logprobs": {"content": chances},
        }
        return {
            "object": "chat.completion",
            "model": request["model"],
            "prompt_token_ids": prompt,
            "choices": [choice],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": len(tokens)},
        }


class Handler(BaseHTTPRequestHandler):
    server: ModelServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer: Future[Json] = Future()
        self.server.calls.put((request, answer))
        error = answer.exception()
        body = json.dumps({"error": {"message": repr(error)}} if error else answer.result()).encode()
        self.send_response(500 if error else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Reins records every call already."""
