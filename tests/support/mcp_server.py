"""A tiny MCP server. Run this file for stdio, or with `--port N`, or use `McpHttpServer`.

Tools: `lookup(key)` answers "value of KEY", with the variable MCP_SUFFIX (stdio) or the header
X-Suffix (HTTP) appended; `where()` gives its folder; `fail()` gives an error result.
"""

import json
import os
import queue
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

__all__ = ["McpHttpServer", "stdio_server"]

_KEY = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
_NOTHING = {"type": "object", "properties": {}}
_TOOLS = [
    {"name": "lookup", "description": "Look up a key.", "inputSchema": _KEY},
    {"name": "where", "description": "Name the server's folder.", "inputSchema": _NOTHING},
    {"name": "fail", "description": "Always fails.", "inputSchema": _NOTHING},
]


def stdio_server(**keys):
    """An entry for a spec's `mcpServers`."""
    return {"type": "stdio", "command": sys.executable, "args": [__file__], **keys}


def _answer(message, suffix):
    if "id" not in message or "method" not in message:
        return None
    params = message.get("params") or {}
    match message["method"]:
        case "initialize":
            result = {
                "protocolVersion": min(params["protocolVersion"], "2025-11-25"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "tiny", "version": "1"},
            }
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": _TOOLS}
        case "tools/call":
            key = (params.get("arguments") or {}).get("key")
            answers = {"lookup": f"value of {key}{suffix}", "where": os.getcwd()}
            text = answers.get(params["name"], "it broke")
            result = {
                "content": [{"type": "text", "text": text}],
                "isError": params["name"] not in answers,
            }
        case _:
            error = {"code": -32601, "message": "Method not found"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


class McpHttpServer:
    """Streamable HTTP at `.url`. `.calls` holds the parameters of each tool call."""

    def __init__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.calls = self.calls = []
        self.url = f"http://127.0.0.1:{self._http.server_port}/mcp"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(405 if self.path == "/mcp" else 404)

    do_DELETE = do_GET

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if message.get("method") == "tools/call":
            self.server.calls.append(message["params"])
        answer = _answer(message, self.headers.get("x-suffix", ""))
        self._send(200, json.dumps(answer).encode()) if answer else self._send(202)

    def _send(self, status, data=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class _WithSse(_Handler):
    """It also has the older transport, at /sse."""

    streams = {}  # noqa: RUF012

    def do_GET(self):
        if self.path != "/sse":
            return super().do_GET()
        answers = self.streams[path := f"/messages/{os.urandom(4).hex()}"] = queue.Queue()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"event: endpoint\ndata: {path}\n\n".encode())
        while True:
            self.wfile.write(f"event: message\ndata: {json.dumps(answers.get())}\n\n".encode())

    def do_POST(self):
        if self.path not in self.streams:
            super().do_POST() if self.path == "/mcp" else self._send(405)
            return
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self._send(202)
        if answer := _answer(message, self.headers.get("x-suffix", "")):
            self.streams[self.path].put(answer)


if __name__ == "__main__":
    if "--port" in sys.argv:
        server = ThreadingHTTPServer(("", int(sys.argv[-1])), _WithSse)
        server.calls = []
        server.serve_forever()
    if "--typed" in sys.argv:  # For simulations: the real `lookup` does not keep this promise.
        _TOOLS[0]["outputSchema"] = {"type": "object", "required": ["answer"]}
    for line in sys.stdin:
        if answer := _answer(json.loads(line), os.environ.get("MCP_SUFFIX", "")):
            print(json.dumps(answer), flush=True)
