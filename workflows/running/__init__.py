"""How units run: steps, the mail that wakes them, and the writes that both make."""
