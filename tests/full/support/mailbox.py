"""A mail server and a webhook on loopback that keep what they are sent, and can refuse it."""

import email
import email.policy
import json
import socketserver
import threading
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler
from typing import Any


class Receiver(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler: type[socketserver.BaseRequestHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.received: list[Any] = []
        #: How many of the next deliveries fail.
        self.refusals = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def accepts(self, message: EmailMessage | dict[str, Any]) -> bool:
        if self.refusals:
            self.refusals -= 1
            return False
        self.received.append(message)
        return True

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Smtp(socketserver.StreamRequestHandler):
    server: Receiver

    def handle(self) -> None:
        self.wfile.write(b"220 mock\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(line.removeprefix(b".") for line in iter(self.rfile.readline, b".\r\n"))
                accepted = self.server.accepts(email.message_from_bytes(text, policy=email.policy.default))
                self.wfile.write(b"250 kept\r\n" if accepted else b"451 later\r\n")
            else:
                self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


class Webhook(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/moved":
            self.send_response(307)
            self.send_header("location", "/")
        else:
            self.send_response(204 if self.server.accepts(message | {"path": self.path}) else 503)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
