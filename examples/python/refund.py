"""Asks for a refund over the HTTP API and waits for its receipt. Standard library only.

    export COUNTERSIGN_TOKEN=$(countersign token issue agent --as ops)
    python3 refund.py http://127.0.0.1:8080/v1/acme/billing 1042 4200

It is safe to run again after any failure: the id names the refund, so there is only ever one.
"""

import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request

WAIT_SECONDS = 60
TRIES = 8


class Refused(Exception):
    """The service said no. Programs go by code, which is stable."""

    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code


def call(base, token, verb, body):
    """Sends one command, again if need be: every command is safe to repeat."""
    request = urllib.request.Request(f"{base}/{verb}", json.dumps(body).encode(), {"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    for attempt in range(TRIES):
        try:
            with urllib.request.urlopen(request, timeout=WAIT_SECONDS + 30) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code != 429 and error.code < 500:
                refusal = json.load(error)["error"]
                raise Refused(refusal["code"], refusal["message"]) from None
            failure = error
        except (OSError, http.client.HTTPException) as error:
            failure = error
        time.sleep(0.1 * 2**attempt)
    raise Refused("unavailable", failure)


def refund(base, token, order, amount):
    ref = {"id": f"refund/order-{order}"}
    operation = call(base, token, "propose", {**ref, "kind": "refund", "action": {"order": order, "amount": amount}})
    while not operation["settled"]:
        print(operation["advice"], file=sys.stderr)
        operation = call(base, token, "await", {**ref, "timeout": f"{WAIT_SECONDS}s"})
    return operation


if __name__ == "__main__":
    if len(sys.argv) != 4 or not sys.argv[3].isdigit() or "COUNTERSIGN_TOKEN" not in os.environ:
        sys.exit(__doc__)
    try:
        result = refund(sys.argv[1].rstrip("/"), os.environ["COUNTERSIGN_TOKEN"], sys.argv[2], int(sys.argv[3]))
    except Refused as refusal:
        sys.exit(str(refusal))
    if not result["confirmed"]:
        sys.exit(result["advice"])
    # A reviewer may have edited the action, so report the one that ran.
    print(json.dumps({key: result[key] for key in ("id", "action", "effect_id", "verified")}))
