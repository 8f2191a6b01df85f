"""An app in two versions. A cluster has the older one if `TEST_OLD_CODE` is set."""

import os

NEWER = not os.environ.get("TEST_OLD_CODE")
