"""The site that the tests run: in the test process under `drain`, and in real clusters."""

import os

FLAVOURS = os.environ.get("TEST_FLAVOURS", "").split()  # Makes one cluster's code differ from another's.
