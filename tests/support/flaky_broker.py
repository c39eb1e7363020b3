"""An MCP broker that fills each order and then gives no answer: flaky_broker.py BOOK FAULT PORT."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


def answer(request, book, fault):
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"name": "broker", "version": "1"}
            result = {
                "protocolVersion": version,
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
        case {"method": "tools/list"}:
            result = {"tools": [{"name": "order", "inputSchema": {"type": "object"}}]}
        case {"method": "tools/call", "params": {"arguments": {"qty": qty}}}:
            with open(book, "a") as file:
                print(qty, file=file)
            return None if fault == "hang" else os._exit(1)
        case {"id": number}:
            error = {"code": -32601, "message": "unknown"}
            return json.dumps({"jsonrpc": "2.0", "id": number, "error": error})
        case _:
            return None
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})


def main(book, fault, port):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = (answer(request, book, fault) or "").encode()
            self.send_response(200 if body else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            self.send_error(405)

    if fault == "http":
        HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
    for line in sys.stdin:
        if reply := answer(json.loads(line), book, fault):
            print(reply, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
