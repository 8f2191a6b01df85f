"""The site's own django-q2 tasks."""

from tests.site.marks import hold, mark


def double(number):
    mark("task", number=number)
    return 2 * number


def held(name):
    mark("task held")
    hold(name)
