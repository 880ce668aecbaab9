"""A mail server and a webhook on loopback that keep what they are sent, and can refuse it."""

import base64
import email
import email.policy
import json
import socketserver
import ssl
import threading
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler
from pathlib import Path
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


class TlsReceiver(Receiver):
    """For the handlers that speak TLS."""

    def __init__(self, handler: type[socketserver.BaseRequestHandler], certificate: Path, key: Path) -> None:
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        #: The names that clients gave in EHLO, and what they gave in AUTH.
        self.greetings: list[str] = []
        self.logins: list[bytes] = []
        super().__init__(handler)


def start_tls(handler: socketserver.StreamRequestHandler, server: TlsReceiver) -> None:
    handler.request = server.tls.wrap_socket(handler.request, server_side=True)
    socketserver.StreamRequestHandler.setup(handler)


class Smtp(socketserver.StreamRequestHandler):
    server: Receiver

    def handle(self) -> None:
        self.wfile.write(b"220 mock\r\n")
        while line := self.rfile.readline():
            self.answer(line)

    def answer(self, line: bytes) -> None:
        if line.startswith(b"DATA"):
            self.wfile.write(b"354 go on\r\n")
            text = b"".join(line.removeprefix(b".") for line in iter(self.rfile.readline, b".\r\n"))
            accepted = self.server.accepts(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"250 kept\r\n" if accepted else b"451 later\r\n")
        else:
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


class SecureSmtp(Smtp):
    """Takes mail only after STARTTLS and the right password."""

    server: TlsReceiver
    LOGIN = b"\0kim\0p@ss/word"
    is_signed_in = False

    def answer(self, line: bytes) -> None:
        command, *words = line.split()
        is_encrypted = isinstance(self.request, ssl.SSLSocket)
        if command == b"EHLO":
            self.server.greetings.append(words[0].decode())
            self.wfile.write(b"250-mock\r\n250 AUTH PLAIN\r\n" if is_encrypted else b"250-mock\r\n250 STARTTLS\r\n")
        elif command == b"STARTTLS":
            self.wfile.write(b"220 go on\r\n")
            start_tls(self, self.server)
        elif command == b"AUTH":
            login = base64.b64decode(words[1])
            self.server.logins.append(login)
            self.is_signed_in = is_encrypted and login == self.LOGIN
            self.wfile.write(b"235 welcome\r\n" if self.is_signed_in else b"535 wrong password\r\n")
        elif self.is_signed_in or command == b"QUIT":
            super().answer(line)
        else:
            self.wfile.write(b"530 sign in first\r\n")


class SmtpOverTls(SecureSmtp):
    def setup(self) -> None:
        start_tls(self, self.server)


class Webhook(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = b""
        if self.path == "/moved":
            self.send_response(307)
            self.send_header("location", "/")
        elif self.path == "/throttled":
            # As a Teams connector answers.
            self.send_response(200)
            body = b"Microsoft Teams endpoint returned HTTP error 429"
        else:
            self.send_response(204 if self.server.accepts(message | {"path": self.path}) else 503)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class HttpsWebhook(Webhook):
    server: TlsReceiver

    def setup(self) -> None:
        start_tls(self, self.server)
