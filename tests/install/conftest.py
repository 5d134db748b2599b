import pytest

from tests.support.hosts import torch_files
from tests.support.wheels import write_wheel


@pytest.fixture
def world(world):
    world.lend_pip()
    return world


@pytest.fixture
def publish_torch(world):
    def publish(*versions):
        for version in versions:
            files = {f"torch/{name}": text for name, text in torch_files(version).items()}
            write_wheel(world.packages, "torch", version, files)

    return publish
