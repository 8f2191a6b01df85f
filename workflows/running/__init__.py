"""How a unit is started, runs its steps, and changes its status."""
