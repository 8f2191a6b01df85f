"""How a pull is claimed, sent, handled and settled."""
