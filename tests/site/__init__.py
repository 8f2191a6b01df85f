"""The site that the tests run: in the test process under `drain`, and in real clusters."""

import os

FLAVOURS = os.environ.get("TEST_FLAVOURS", "").split()  # Makes one cluster's code differ from another's.
ENDLESS_QUERIES = {
    "postgresql": "SELECT pg_sleep(1000)",
    "mysql": "SELECT SLEEP(1000)",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n",
}
