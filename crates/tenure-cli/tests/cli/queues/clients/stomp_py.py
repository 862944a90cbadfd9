"""Usage: stomp_py.py HOST:PORT VERSION"""

import queue
import sys

import stomp
from stomp.utils import Frame

address, version = sys.argv[1:]
host, port = address.rsplit(":", 1)
destination = f"/queue/stomp.py-{version}"
note = "plain" if version == "1.0" else "a:b\nc é"
events: queue.Queue[Frame | None] = queue.Queue()
receipts: queue.Queue[str] = queue.Queue()


class Listener(stomp.ConnectionListener):
    def on_message(self, frame: Frame) -> None:
        events.put(frame)

    def on_receipt(self, frame: Frame) -> None:
        receipts.put(frame.headers["receipt-id"])

    def on_error(self, frame: Frame) -> None:
        print(frame, file=sys.stderr)

    def on_disconnected(self) -> None:
        events.put(None)
        receipts.put("disconnected")


def body(number: int) -> bytes:
    return b"\0\xff%d" % number


def exchange(numbers: range) -> list[Frame]:
    """Sends in a transaction, and returns the messages, still unacknowledged."""
    transaction = connection.begin()
    for number in numbers:
        connection.send(destination, body(number), headers={"note": note}, transaction=transaction)
    connection.commit(transaction, receipt="sent")
    assert receipts.get() == "sent"
    frames = []
    for number in numbers:
        frame = events.get()
        assert frame and (frame.body, frame.headers["note"]) == (body(number), note), frame
        frames.append(frame)
    return frames


def acknowledge(frame: Frame) -> None:
    if version == "1.1":
        connection.ack(frame.headers["message-id"], "s")
    else:
        connection.ack(frame.headers["ack" if version == "1.2" else "message-id"])


kind = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}[version]
beats = {} if version == "1.0" else {"heartbeats": (4000, 4000)}
connection = kind([(host, int(port))], auto_decode=False, **beats)
connection.set_listener("", Listener())
connection.connect(wait=True)
connection.subscribe(destination, id="s", ack="client")
held = exchange(range(50))
print("halfway", flush=True)
sys.stdin.readline()
acknowledge(held[-1])
acknowledge(exchange(range(50, 100))[-1])
connection.send_frame("DISCONNECT", {"receipt": "bye"})
assert receipts.get() == "bye"
print("done")
