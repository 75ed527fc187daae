"""A relay between a client and a test's own server, which can fail as a network does."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from tests.orthanc import LOOPBACK


class Relay(socketserver.ThreadingTCPServer):
    """Once `budget` bytes have come from the server, it cuts the connection or else `stalls`."""

    def __init__(self, target, tls):
        super().__init__((LOOPBACK, 0), _Connection)
        self.target, self.tls, self.port = target, tls, self.server_address[1]
        self.budget, self.stalls, self.passed = float("inf"), False, 0
        self.closing = threading.Event()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        with suppress(OSError), socket.create_connection((LOOPBACK, relay.target)) as server:
            for one in (client, server):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with relay.tls.wrap_socket(client, server_side=True) if relay.tls else client as client:
                self._pass_on(client, server)

    def _pass_on(self, client, server):
        relay = self.server
        while not relay.closing.is_set():
            for source in select.select([client, server], [], [], 0.05)[0]:
                if not (data := source.recv(2**16)):
                    return
                if source is client:
                    server.sendall(data)
                    continue
                room = int(min(len(data), max(0, relay.budget - relay.passed)))
                relay.passed += room
                client.sendall(data[:room])
                if room < len(data):
                    if relay.stalls:
                        relay.closing.wait()
                    return


@contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def relayed(orthanc, protocol, tls=None):
    """Yield a relay to one of Orthanc's ports, with the `address` that leads through it."""
    port = orthanc.http_port if protocol == "web" else orthanc.dicom_port
    with serving(Relay(port, tls)) as relay:
        address = getattr(orthanc, protocol).replace(f":{port}", f":{relay.port}")
        relay.address = address.replace("://", "s://") if tls else address
        try:
            yield relay
        finally:
            relay.closing.set()
