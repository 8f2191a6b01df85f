"""How a claimed job is run: lanes, shifts, interrupts and retries."""
