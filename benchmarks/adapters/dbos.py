"""DBOS Transact on PostgreSQL. Units start inside the workers; events come from outside, through its client."""

import json
import sys

import sqlalchemy
from dbos import DBOS, DBOSClient, SendMessage, SetWorkflowID, SQLAlchemyDatasource

from benchmarks import jobs
from benchmarks.common import PG_URL, SETTINGS, batches, count

client = DBOSClient(system_database_url=PG_URL, lazy=True)


def setup():
    DBOS.migrate(PG_URL)
    SQLAlchemyDatasource.migrate(PG_URL)


def start(numbers, processes):
    for index, process in enumerate(processes):
        process.stdin.write(json.dumps(list(numbers[index :: len(processes)])).encode() + b"\n")
        process.stdin.flush()


def send(numbers):
    for batch in batches(numbers, SETTINGS["bulk"]):
        client.send_bulk([SendMessage(f"unit-{number}", "yes", "go") for number in batch])


def settled(n):
    return count("dbos.workflow_status WHERE status = 'SUCCESS'") == n


def work(index):
    config = {"name": "bench", "system_database_url": PG_URL, "executor_id": f"w{index}", "log_level": "WARNING"}
    # A waiting unit holds a thread.
    DBOS(
        config=config
        | {"sys_db_pool_size": SETTINGS["pool_size"], "max_executor_threads": 10_000, "enable_otlp": False}
    )
    if SETTINGS["write"] == "transaction":
        source = SQLAlchemyDatasource.create(PG_URL, {"pool_size": SETTINGS["pool_size"], "max_overflow": 0})

        @source.transaction(isolation_level="READ COMMITTED")
        def write_row(number):
            source.sql_session().execute(sqlalchemy.text("INSERT INTO bench_row VALUES (:n)"), {"n": number})
    else:
        write_row = DBOS.step()(jobs.write_row)

    @DBOS.workflow()
    def unit(number):
        jobs.noop(number)
        DBOS.recv("go", timeout_seconds=600)
        jobs.noop(number)
        write_row(number)

    DBOS.launch()
    for line in sys.stdin:
        for number in json.loads(line):
            with SetWorkflowID(f"unit-{number}"):
                DBOS.start_workflow(unit, number)
