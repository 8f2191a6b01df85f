"""An API behind django-oauth-toolkit, whose tokens rotate and live 3 s. Run it with a folder and users' names.

It prints its origin and each user's refresh token. Each refresh is written to `refreshes.jsonl` in the folder. The
first refresh of a user named "hangs-before" or "hangs-after" is never answered, and only the latter's is carried out.
"""

import json
import secrets
import sys
import threading
from datetime import timedelta
from pathlib import Path

import django
from django.conf import settings
from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.urls import path
from django.utils import timezone

PER_LIST = 130
urlpatterns = []


def configure(folder):
    apps = ["auth", "contenttypes", "oauth2_provider"]
    options = {"transaction_mode": "IMMEDIATE", "timeout": 60, "init_command": "PRAGMA synchronous=OFF;"}
    settings.configure(
        SECRET_KEY="server",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
        MIGRATION_MODULES=dict.fromkeys(apps),
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        DATABASES={
            "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "server.sqlite3", "OPTIONS": options}
        },
        OAUTH2_PROVIDER={
            "ACCESS_TOKEN_EXPIRE_SECONDS": 3,
            "ROTATE_REFRESH_TOKEN": True,
            "REFRESH_TOKEN_REUSE_PROTECTION": True,
            "REFRESH_TOKEN_GRACE_PERIOD_SECONDS": 0,
        },
        REST_FRAMEWORK={
            "DEFAULT_AUTHENTICATION_CLASSES": ["oauth2_provider.contrib.rest_framework.OAuth2Authentication"],
            "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
            "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
            "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
            "DEFAULT_THROTTLE_RATES": {"user": "10/s"},
            "PAGE_SIZE": 10,
        },
    )
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)


def grant_access(names):
    from django.contrib.auth.models import User
    from oauth2_provider.models import AccessToken, Application, RefreshToken

    client = {"client_id": "client-id", "client_secret": "client-secret", "client_type": "confidential"}
    application = Application.objects.create(**client, authorization_grant_type="authorization-code")
    for name in names:
        owner = {"user": User.objects.create(username=name), "application": application}
        expired = timezone.now() - timedelta(seconds=1)
        access = AccessToken.objects.create(**owner, token=secrets.token_hex(), expires=expired, scope="read")
        refresh = RefreshToken.objects.create(**owner, token=secrets.token_hex(), access_token=access)
        yield name, refresh.token


def routes(folder, first_tokens):
    from oauth2_provider.views import TokenView
    from rest_framework.decorators import api_view
    from rest_framework.pagination import PageNumberPagination

    owners, has_hung = {token: name for name, token in first_tokens.items()}, set()

    @api_view()
    def contacts(request):
        first, pages = int(request.GET.get("list", 0)) * PER_LIST, PageNumberPagination()
        records = [{"id": number, "name": f"{request.user} {number}"} for number in range(first, first + PER_LIST)]
        return pages.get_paginated_response(pages.paginate_queryset(records, request))

    def token(request):
        spent = request.POST["refresh_token"]
        user = owners[spent]
        hangs = user.startswith("hangs") and user not in has_hung
        response = None if hangs and user == "hangs-before" else TokenView.as_view()(request)
        body = json.loads(response.content) if response else {}
        owners[body.get("refresh_token")] = user
        has_hung.add(user)
        with (folder / "refreshes.jsonl").open("a") as file:
            file.write(json.dumps({"user": user, "spent": spent, "agent": request.headers["User-Agent"]} | body) + "\n")
        if hangs:
            threading.Event().wait()
        return response

    return [path("contacts/", contacts), path("o/token/", token)]


def main(folder, *names):
    configure(Path(folder))
    tokens = dict(grant_access(names))
    urlpatterns.extend(routes(Path(folder), tokens))
    ThreadedWSGIServer.request_queue_size = 128
    server = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    server.set_app(get_wsgi_application())
    print(json.dumps([f"http://127.0.0.1:{server.server_port}", tokens]), flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
