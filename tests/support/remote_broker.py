"""A broker behind a stdio MCP server. It fills each order, then dies or never answers.

It starts with each CLI, so it speaks JSON-RPC itself: importing `mcp` would take a second.
"""

import json
import os
import sys
import time
from contextlib import suppress

ORDER = {"name": "order", "description": "Place an order", "inputSchema": {"type": "object"}}


def enter(journal, call_id, entry):
    """As a broker with idempotency keys does, keep a call's first entry, and return that."""
    path = os.path.join(journal, call_id)
    with suppress(FileExistsError):
        os.symlink(json.dumps(entry), path)  # atomic, and holds no lock
    return json.loads(os.readlink(path))


def serve(journal):
    for request in map(json.loads, sys.stdin):
        match request:
            case {"method": "initialize", "params": {"protocolVersion": version}}:
                about = {"serverInfo": {"name": "remote", "version": "1"}}
                result = about | {"protocolVersion": version, "capabilities": {"tools": {}}}
                answer(request, result=result)
            case {"method": "tools/list"}:
                answer(request, result={"tools": [ORDER]})
            case {"method": "tools/call", "params": {"arguments": order, "_meta": meta}}:
                enter(journal, meta["claudecode/toolUseId"], order | {"at": time.monotonic()})
                if order["then"] == "die":
                    return
            case {"id": _}:
                answer(request, error={"code": -32601, "message": "Method not found"})


def answer(request, **fields):
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **fields}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
