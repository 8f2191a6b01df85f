import asyncio
import ctypes
import multiprocessing
import os
import signal
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

from django.db import connection
from django.dispatch import receiver

from scheduled_actions import Action, ExecutionListener, IntervalTrigger, action, command
from scheduled_actions.models import ActionInstance
from scheduled_actions.signals import cluster_started
from tests.site import ENDLESS_QUERIES, FLAVOURS
from tests.site.marks import hold, mark
from tests.site.models import Write


class Note(Action):
    """Marks its run, holds if told to, and returns its parameters."""

    aliases = ["tests.site.actions.FormerNote"]

    def execute(self, context):
        slot = context.scheduled_for.isoformat()
        mark("ran", execution=context.execution.pk, slot=slot, attempt=context.attempt, **context.parameters)
        if "hold" in context.parameters:
            context.log.info("holding")
            context.progress(3, 10)
            hold(context.parameters["hold"])
        if context.attempt <= context.parameters.get("fail", 0):
            raise RuntimeError(f"try {context.attempt} failed")
        return context.parameters


@action
def quiet(context):
    return context.parameters.get("result")


@action
def hang(context):
    """Never ends, in the way that `how` names."""
    how = context.parameters["how"]
    if how == "children":
        script = "setsid sleep 1000 & echo $!; sleep 1000 & echo $!; echo $$; wait"
        child = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, text=True)
        mark("children", pids=[int(child.stdout.readline()) for _ in range(3)])
    mark("hanging")
    if how == "loop":
        while True:
            pass
    elif how == "deaf":
        while True:
            with suppress(BaseException):
                time.sleep(1000)
    elif how == "c":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
        while True:
            ctypes.PyDLL(None).sleep(1000)
    elif how == "query":
        connection.cursor().execute(ENDLESS_QUERIES[connection.vendor])
    elif how == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(1000)


@action
async def wait_async(context):
    await Write.objects.acreate(name="async")
    mark("hanging")
    await asyncio.sleep(context.parameters["seconds"])
    return "awake"


@action
def fan_out(context):
    with multiprocessing.Pool(1) as pool, ProcessPoolExecutor(1) as executor:
        return [pool.apply(abs, [-1]), executor.submit(abs, -2).result()]


class Heard(ExecutionListener):
    def on_start(self, context):
        mark("heard", event="start")

    def on_complete(self, context):
        mark("heard", event="complete", status=context.execution.status)

    def on_retry(self, context, error):
        mark("heard", event="retry")

    def on_error(self, context, error):
        mark("heard", event="error", status=context.execution.status, error=type(error).__name__)

    def on_cancel(self, context):
        mark("heard", event="cancel")


class Deadly(ExecutionListener):
    def on_error(self, context, error):
        mark("deadly")
        os.kill(os.getpid(), signal.SIGKILL)


@receiver(cluster_started)
def started(**_):
    mark("cluster started")
    if "stuck-start" in FLAVOURS:
        hold("never")


if "declared" in FLAVOURS:

    @action(trigger=IntervalTrigger(0.2))
    def declared(context):
        mark("declared ran")


if "commands" in FLAVOURS:
    command("say", "héllo; echo $HOME", name="greet")
    command("say", "sorry", "--exit=3", name="fail")
    command("say", "wait", "--hold=command", name="wait")


def register(**options):
    return ActionInstance.objects.register(**{"name": "note", "action": Note} | options)
