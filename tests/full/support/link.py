"""A network link that a test can cut, or have swallow what it carries."""

import contextlib
import socket
import threading


class Link:
    """Passes connections on to a port of this machine."""

    def __init__(self, port: int) -> None:
        self.port, self.is_cut = port, False
        self.open: list[socket.socket] = []
        self.swallowing: set[socket.socket] = set()
        #: The connection that next carries these bytes to the server goes silent, in both directions and for good.
        self.swallow_at: bytes | None = None
        #: Whether those bytes still reach the server, so that only its answer is lost.
        self.delivers_last = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.own_port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.own_port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        self.is_cut = True
        while self.open:
            self._end(self.open.pop())

    def swallow_all(self) -> None:
        """Every open connection goes silent, as when its server's machine has gone. New ones work."""
        self.swallowing.update(self.open)

    def mend(self) -> None:
        self.is_cut = False

    def close(self) -> None:
        self.cut()
        self._end(self.listener)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.socket()
                if self.is_cut or far.connect_ex(("127.0.0.1", self.port)) != 0:
                    near.close()
                    far.close()
                    continue
                self.open += [near, far]
                for ends in [(near, far), (far, near)]:
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while received := source.recv(65536):
                delivers = source not in self.swallowing
                if delivers and self.swallow_at and self.swallow_at in received and self._is_server(sink):
                    self.swallow_at = None
                    self.swallowing.update([source, sink])
                    delivers = self.delivers_last
                if delivers:
                    sink.sendall(received)
        if source not in self.swallowing:
            self._end(sink)

    def _is_server(self, end: socket.socket) -> bool:
        return end.getpeername()[1] == self.port

    @staticmethod
    def _end(end: socket.socket) -> None:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
