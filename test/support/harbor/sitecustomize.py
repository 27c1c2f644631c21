"""Python loads this first. Harbor needs no connection in these tests, so each is refused, and noted for the test."""

import sys


def refuse(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print(f"CONNECTION REFUSED: {event} {args}", file=sys.__stderr__)
        raise OSError("these tests allow no connection")


sys.addaudithook(refuse)
