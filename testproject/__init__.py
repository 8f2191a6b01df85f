"""A small site built on Paceline: the demo, and the source of the manual's examples."""
