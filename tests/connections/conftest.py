import pytest


@pytest.fixture(params=["mariadb", "postgres"])
def dbms(request):
    found = request.getfixturevalue(request.param)
    found.kind = request.param
    return found
