import aiohttp
import pytest

from tests.server.conftest import connect, serve, stack  # noqa: F401
from tests.web.browser import browser, visit  # noqa: F401
from tests.web.harness import Http, populate

TOKENS = "all-secret write *\nrm-secret read rm\nrival-secret read rival\n"


@pytest.fixture
async def server(serve):  # noqa: F811
    return await serve(http="127.0.0.1:0")


@pytest.fixture
def client_of(stack):  # noqa: F811
    async def client_of(server, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        session = aiohttp.ClientSession(f"http://{server.http_address}", headers=headers)
        return Http(await stack.enter_async_context(session))

    return client_of


@pytest.fixture
async def http(server, client_of):
    return await client_of(server)


@pytest.fixture
async def rm(server, connect):  # noqa: F811
    return connect(server.grpc_address)


@pytest.fixture
async def cluster(rm):
    return await populate(rm)


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "tokens").write_text(TOKENS)
    return tmp_path / "tokens"


@pytest.fixture
async def locked(serve, connect, token_file):  # noqa: F811
    """A server with tokens, and the resource managers `rm` and `rival`, which each have one node."""
    server = await serve(http="127.0.0.1:0", tokens=token_file)
    for rm_id in ("rm", "rival"):
        await connect(server.grpc_address, rm_id, "all-secret").start(slots=len(rm_id))
    return server
