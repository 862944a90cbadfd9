"""Turns each order into an invoice, exactly once. It needs `pip install stomp.py`.

Usage: worker.py HOST PORT
"""

import queue
import sys
from typing import Any

import stomp  # type: ignore[import-not-found]

host, port = sys.argv[1:]
orders: queue.Queue[Any] = queue.Queue()


class Listener(stomp.ConnectionListener):  # type: ignore[misc]
    def on_message(self, frame: Any) -> None:
        orders.put(frame)

    def on_error(self, frame: Any) -> None:
        print(frame.headers["message"], file=sys.stderr)

    def on_disconnected(self) -> None:
        orders.put(None)


# Without heart-beats, a worker that freezes or loses its host would keep its order for good.
connection = stomp.Connection12([(host, int(port))], heartbeats=(5000, 5000), auto_decode=False)
connection.set_listener("worker", Listener())
connection.connect(wait=True)
one_at_a_time = {"prefetch-count": "1"}
connection.subscribe("/queue/orders", id="orders", ack="client-individual", headers=one_at_a_time)

while (order := orders.get()) is not None:
    # Both happen or neither does, wherever this process or a node dies.
    transaction = connection.begin()
    connection.send("/queue/invoices", b"invoice for " + order.body, transaction=transaction)
    connection.ack(order.headers["ack"], transaction=transaction)
    connection.commit(transaction)
sys.exit("the connection has ended")
