#!/bin/sh
# Runs the MCP conformance scenarios that fit any server against `serve --http`. It needs Node.js 22 or newer.
set -eu
port=${PORT:-8765}
.venv/bin/trainsleuth serve --http --port "$port" &
trap 'kill $!' EXIT
curl --silent --retry 20 --retry-connrefused --retry-delay 1 --output /dev/null "http://127.0.0.1:$port/healthz"
for scenario in server-initialize ping tools-list resources-list prompts-list \
    server-sse-multiple-streams dns-rebinding-protection; do
    npx --yes @modelcontextprotocol/conformance@0.1.16 server --url "http://127.0.0.1:$port/mcp" --scenario "$scenario"
done
