"""A DNS server that knows only IPv4 addresses."""

import socket
import socketserver
import struct

HEADER_BYTES, IPV4, NO_SUCH_NAME = 12, 1, 3


class Query(socketserver.BaseRequestHandler):
    def handle(self):
        packet, own = self.request
        labels, end = [], HEADER_BYTES
        while length := packet[end]:
            labels.append(packet[end + 1 : end + 1 + length].decode())
            end += 1 + length
        address = self.server.addresses.get(".".join(labels).lower())
        is_answered = address is not None and packet[end + 2] == IPV4
        flags = 0x8180 + (0 if address else NO_SUCH_NAME)
        reply = packet[:2] + struct.pack("!5H", flags, 1, is_answered, 0, 0)
        reply += packet[HEADER_BYTES : end + 5]
        if is_answered:
            reply += struct.pack("!3HIH", 0xC000 + HEADER_BYTES, IPV4, 1, 0, 4)
            reply += socket.inet_aton(address)
        own.sendto(reply, self.client_address)


def name_server(host):
    """Its `addresses` maps names to addresses."""
    server = socketserver.UDPServer((host, 53), Query)
    server.addresses = {}
    return server
