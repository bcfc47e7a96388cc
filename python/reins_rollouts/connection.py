import time
from typing import Any

import httpx

from .errors import GatewayDown, KeyRefused, RequestRefused

RETRY_SECONDS = 0.5
# Queuing or cancelling a million rollouts takes a while.
TIMEOUT = httpx.Timeout(600, connect=10)
READ_TIMEOUT = httpx.Timeout(60, connect=10)


class Connection:
    """Requests to one gateway, with each failure as the exception that names its cause."""

    def __init__(self, url: str, key: str, patience: float) -> None:
        self.url, self.patience = url, patience
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        is_local = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
        # HTTP_PROXY must not be sent the key of a gateway on this machine.
        self.http = httpx.Client(base_url=url, headers=headers, trust_env=not is_local)

    def post(self, path: str, body: Any = None) -> Any:
        return self._ask("POST", path, json={} if body is None else body, timeout=TIMEOUT)

    def get(self, path: str, **query: float) -> Any:
        """Waits out a restart of the gateway, since reading is safe to repeat."""
        deadline = None
        while True:
            try:
                return self._ask("GET", path, params=query, timeout=READ_TIMEOUT)
            except GatewayDown:
                deadline = deadline or time.monotonic() + self.patience
                if time.monotonic() >= deadline:
                    raise
                time.sleep(RETRY_SECONDS)

    def _ask(self, method: str, path: str, **request: Any) -> Any:
        try:
            response = self.http.request(method, path, **request)
        except httpx.TransportError as error:
            raise GatewayDown(f"Cannot reach the gateway at {self.url}: {error or type(error).__name__}") from error
        if response.status_code in (401, 403):
            raise KeyRefused(f"The gateway at {self.url} refused the key. Pass key=, or set REINS_KEY.")
        if response.is_server_error:
            raise GatewayDown(f"The gateway at {self.url} answered {response.status_code}: {response.text[:500]}")
        try:
            answer = response.json() if response.content else None
        except ValueError:
            raise GatewayDown(f"What answers at {self.url} is not a Reins gateway.") from None
        if not response.is_success:
            raise RequestRefused(_complaint(answer) or f"{self.url} answered {response.status_code}.")
        return answer


def _complaint(answer: Any) -> str | None:
    detail = answer.get("detail") if isinstance(answer, dict) else None
    if not isinstance(detail, list):
        return detail and str(detail)
    return "; ".join(f"{'.'.join(map(str, each['loc'][1:])) or 'request'}: {each['msg']}" for each in detail)
