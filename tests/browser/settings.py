"""The tests' settings, with a user model of the site's own and a strict Content-Security-Policy."""

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS, MIDDLEWARE

INSTALLED_APPS = [*INSTALLED_APPS, "tests.browser"]
MIDDLEWARE = [*MIDDLEWARE, "tests.browser.settings.strict_policy"]
AUTH_USER_MODEL = "browser.Operator"
MIGRATION_MODULES = dict.fromkeys(
    ["admin", "auth", "contenttypes"]
)  # Operator has none, and its table refers to theirs.


def strict_policy(get_response):
    def respond(request):
        response = get_response(request)
        response["Content-Security-Policy"] = "default-src 'self'"
        return response

    return respond
