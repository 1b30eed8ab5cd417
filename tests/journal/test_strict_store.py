"""An S3-compatible store that, as S3 long did, takes DeleteObjects only with Content-MD5."""

import base64
import dataclasses
import hashlib

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.journal.samples import Backdoor, emptied, new_world
from tests.stores import cluster_options
from worldloom.journal.errors import Unavailable


async def test_deleting_works_there_and_what_waits_is_counted(open_journal, tmp_path):
    options, locked = cluster_options(tmp_path), True

    async def check_and_pass_on(request):
        body = await request.read()
        if "delete" in request.query:
            md5 = base64.b64encode(hashlib.md5(body).digest()).decode()
            if locked or request.headers.get("Content-MD5") != md5 or "x-amz-checksum-crc32" in request.headers:
                return web.Response(status=400, text="<Error><Code>MissingContentMD5</Code></Error>")
        url = URL(options.s3_endpoint + request.raw_path, encoded=True)
        async with client.request(request.method, url, headers=request.headers, data=body or None) as reply:
            return web.Response(status=reply.status, body=await reply.read())

    async def store(request):
        if request.headers.get("Expect"):
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return await check_and_pass_on(request)

    async with aiohttp.ClientSession() as client, RawTestServer(store) as server:
        journal = await open_journal(dataclasses.replace(options, s3_endpoint=str(server.make_url(""))))
        await journal.worlds.delete((await new_world(journal, 2)).world)
        with pytest.raises(Unavailable, match="MissingContentMD5"):
            await emptied(journal)
        assert (await journal.storage.health()).trash_blobs == 5
        locked = False
        await emptied(journal)
        assert (await journal.storage.health()).trash_blobs == 0
        await journal.close()
    Backdoor(options).assert_empty()
