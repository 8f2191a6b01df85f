"""The queue and its claims, what makes jobs fall due (timers and recurrences), and pruning."""
