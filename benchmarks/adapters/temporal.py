"""Temporal's Python SDK against its development server on a SQLite file. `temporal` must be on the PATH."""

import asyncio
import functools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks import jobs
from benchmarks.common import SCRATCH, SERVERS, SETTINGS, child, wait_until

PORT = SERVERS["spare_port"]
TUNING = {f"matching.numTaskqueue{side}Partitions": 1 for side in ("Read", "Write")}
TUNING |= dict.fromkeys(["frontend.rps", "frontend.namespaceRPS", "history.rps", "matching.rps"], 100_000)
loop = uvloop.new_event_loop()


@activity.defn
def write_row(number: int):
    jobs.write_row(number)


@workflow.defn
class Unit:
    told = False

    @workflow.signal
    def go(self):
        self.told = True

    @workflow.run
    async def run(self, number: int):
        jobs.noop(number)
        await workflow.wait_condition(lambda: self.told)
        jobs.noop(number)
        await workflow.execute_local_activity(write_row, number, start_to_close_timeout=timedelta(seconds=30))


def server():
    command = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={PORT}", "--log-level=never"]
    command += [f"--db-filename={SCRATCH / 'temporal.db'}", *(f"--sqlite-pragma={p}" for p in SETTINGS["pragmas"])]
    command += [f"--dynamic-config-value={key}={value}" for key, value in TUNING.items()]
    return child(*command, env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "GOGC": "400"})


@functools.cache
def client():
    return loop.run_until_complete(Client.connect(f"127.0.0.1:{PORT}"))


def setup():
    probe = ["temporal", "operator", "namespace", "describe", "--namespace=default", f"--address=127.0.0.1:{PORT}"]
    wait_until(lambda: subprocess.run(probe, capture_output=True).returncode == 0)
    client()


def concurrently(call, numbers):
    remaining = iter(numbers)

    async def caller():
        for number in remaining:
            await call(number)

    async def callers():
        await asyncio.gather(*(caller() for _ in range(min(SETTINGS["callers"], len(numbers)))))

    loop.run_until_complete(callers())


def start(numbers, processes):
    concurrently(lambda n: client().start_workflow(Unit.run, n, id=f"unit-{n}", task_queue="bench"), numbers)


def send(numbers):
    concurrently(lambda n: client().get_workflow_handle(f"unit-{n}").signal(Unit.go), numbers)


def settled(n):
    return loop.run_until_complete(client().count_workflows("ExecutionStatus = 'Completed'")).count == n


def work(index):
    async def serve(connected):
        await Worker(
            connected,
            task_queue="bench",
            workflows=[Unit],
            activities=[write_row],
            activity_executor=ThreadPoolExecutor(100),
            workflow_runner=UnsandboxedWorkflowRunner(),
            no_remote_activities=True,
            max_cached_workflows=10_000,
            max_concurrent_workflow_task_polls=SETTINGS["pollers"],
        ).run()

    loop.run_until_complete(serve(client()))
