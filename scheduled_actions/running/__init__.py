"""How an execution is queued, admitted, run and ended."""
