import pytest
from django.contrib.auth.models import Permission
from django.test import Client

from tests.operating import scene as scenes
from tests.scheduled_actions.conftest import own_declarations  # noqa: F401


@pytest.fixture
def scene(db):
    return scenes.build()


@pytest.fixture
def staff(db, django_user_model):
    """Give a function that signs in a member of staff with these permissions; "view" stands for all of that kind."""

    def sign_in(*codenames, is_staff=True, **options):
        user = django_user_model.objects.create_user(f"user{django_user_model.objects.count()}", is_staff=is_staff)
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        if "view" in codenames:
            user.user_permissions.add(*Permission.objects.filter(codename__startswith="view_"))
        client = Client(**options)
        client.force_login(user)
        return client

    return sign_in
