import threading

from pulling.models import QueuedPull
from tests.support.cluster import wait_for


class Turnstile:
    """An answer that keeps its requests waiting until it is opened, and counts how many wait at once."""

    def __init__(self, answer="ok"):
        self.answer, self.opened, self.inside, self.most = answer, threading.Event(), [], 0

    def __call__(self, request):
        self.inside.append(request)
        self.most = max(self.most, len(self.inside))
        self.opened.wait(60)
        self.inside.remove(request)
        return self.answer


def until_the_queue_is_empty():
    wait_for(lambda: not QueuedPull.objects.exists())
