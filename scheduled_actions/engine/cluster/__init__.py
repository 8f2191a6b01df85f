"""The parts of the engine that exist only inside `qcluster`."""
