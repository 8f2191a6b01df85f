"""How a pull is claimed, sent, handled and recorded. `worker.py` has the loop, and is the place to start reading."""
