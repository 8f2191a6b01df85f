"""What all work shares: the queue, the clock, shifts, heartbeats, retries and pruning."""
