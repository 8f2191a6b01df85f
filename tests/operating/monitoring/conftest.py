import pytest

from tests.operating.scene import beating_cluster


@pytest.fixture
def cluster(db):
    return beating_cluster(lease=600)
