import json

from tests.site.actions import Note

ROOT = "/api/scheduledActions"

NEW = {"name": "new", "action": Note.dotted_path}


def send(client, method, path="", body=None):
    return client.generic(method, f"{ROOT}{path}", "" if body is None else json.dumps(body), "application/json")
