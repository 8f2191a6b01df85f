"""What `make demo` adds around the site: a stand-in provider, switches for a bad day, and a launcher for everything."""

import os
from pathlib import Path

DIRECTORY = Path(os.environ.get("DEMO_DIRECTORY") or Path(__file__).parents[2] / ".demo").resolve()
CONTROLS = "demo.controls"  # The key in `request.META` under which the launcher hands the site its switches.
