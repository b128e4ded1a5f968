import pytest


@pytest.fixture(autouse=True)
def _every_test_is_checked(checked_cuda):
    """ptxas assembles each kernel that a test here generates."""
