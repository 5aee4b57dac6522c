"""Runs `trainsleuth serve --http` on the loopback."""

import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

TOKEN = "s3rvice-t0ken-" + "q7" * 8
LISTING = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ACCEPT = {"accept": "application/json, text/event-stream"}


class Service:
    def __init__(self, process):
        self._process = process
        self.url = re.search(r"url=(\S+)", process.stderr.readline())[1]

    @asynccontextmanager
    async def client(self, mode="auto"):
        async with (
            create_mcp_http_client({"authorization": f"Bearer {TOKEN}"}) as http,
            Client(streamable_http_client(self.url, http_client=http), mode=mode) as client,
        ):
            yield client

    def post(self, **headers):
        return httpx.post(self.url, json=LISTING, headers=ACCEPT | headers, timeout=60)

    def next_line(self):
        return self._process.stderr.readline()

    def log(self):
        self._process.terminate()
        return self._process.stderr.read()


@contextmanager
def serving(*options):
    command = [sys.executable, "-m", "trainsleuth", "serve", "--http", "--port", "0", *options]
    environment = {**os.environ, "TRAINSLEUTH_HTTP_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Service(process)
        finally:
            process.kill()
