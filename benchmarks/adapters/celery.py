"""Celery, with Redis as broker and result store; django-celery-beat keeps the schedules in PostgreSQL."""

from datetime import timedelta

from celery import Celery

from benchmarks import jobs
from benchmarks.common import REDIS, REDIS_URL, SETTINGS, configure_django

HISTORY = SETTINGS.get("history", True)
BEAT = SETTINGS.get("beat", False)
if BEAT:
    configure_django("django_celery_beat")

app = Celery(broker=REDIS_URL, backend=REDIS_URL if HISTORY else None)
app.conf.update(
    task_ignore_result=not HISTORY,
    task_protocol=SETTINGS.get("protocol", 2),
    worker_prefetch_multiplier=SETTINGS.get("prefetch", 4),
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    broker_transport_options={"ack_emulation": SETTINGS.get("acks", True)},
)


@app.task(name="run")
def run(job, number):
    return getattr(jobs, job)(number)


def setup():
    if BEAT:
        from django.core.management import call_command

        call_command("migrate", verbosity=0)


def enqueue(job, number):
    run.delay(job, number)


def enqueue_many(job, numbers):
    with app.producer_or_acquire() as producer:
        for number in numbers:
            run.apply_async((job, number), producer=producer)


def schedule(numbers, due):
    from django_celery_beat.models import IntervalSchedule, PeriodicTask

    hourly, last = IntervalSchedule.objects.create(every=1, period="hours"), due - timedelta(hours=1)
    PeriodicTask.objects.bulk_create(
        PeriodicTask(name=number, task="run", args=f'["noop", {number}]', interval=hourly, last_run_at=last)
        for number in numbers
    )


def queued():
    return REDIS.llen("celery")


def settled(n):
    return not HISTORY or len(REDIS.keys("celery-task-meta-*")) == n


def work(index):
    pool = [f"--pool={SETTINGS['pool']}", f"--concurrency={SETTINGS.get('workers', 1)}", f"--hostname=w{index}"]
    app.worker_main(["--quiet", "worker", *pool, "--without-gossip", "--without-mingle", "--without-heartbeat"])


if BEAT:

    def clock(index):
        app.start(["--quiet", "beat", "--scheduler=django_celery_beat.schedulers:DatabaseScheduler"])
