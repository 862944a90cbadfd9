"""Does five steps of work under a lease, through a node's HTTP API.

Usage: lease.py NODE_URL LEASE LABEL
"""

import json
import os
import sys
import time
import urllib.request
from typing import Any

node, lease, label = sys.argv[1:]


def call(path: str, body: dict[str, object], method: str = "POST") -> Any:
    headers = {"Content-Type": "application/json"}
    if secret := os.environ.get("HTTP_TOKEN"):
        headers["Authorization"] = f"Bearer {secret}"
    url = f"{node}/api/v1/{path}"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers, method=method)
    with urllib.request.urlopen(request, timeout=5) as answer:
        return json.loads(answer.read() or "null")


def now() -> float:
    """Unlike time.monotonic, this clock goes on while the host is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


member = "members/" + call("members", {"label": label})["id"]
try:
    while call(f"{member}/acquire", {"name": lease})["state"] != "held":
        pass  # Each request waits a while, and our place in line is kept.
    for step in range(1, 6):
        sent = now()  # Validity counts from before the request, however late the answer.
        (claim,) = call(f"{member}/keep-alive", {})["leases"]
        if claim["state"] != "held" or claim["asked"]:
            sys.exit(f"{label} has to let go of {lease}")
        if now() + 1 > sent + claim["valid_for_ms"] / 1000:
            sys.exit(f"{label} has too little time left for a step")
        print(f"{label} does step {step} with token {claim['token']}", flush=True)
        time.sleep(0.1)  # The work: under a second, and fenced with the token.
finally:
    call(member, {}, "DELETE")
