"""What `make demo` adds around the site: a stand-in provider, and a launcher for everything."""

import os
from pathlib import Path

DIRECTORY = Path(os.environ.get("DEMO_DIRECTORY") or Path(__file__).parents[2] / ".demo").resolve()
