#!/usr/bin/env bash
# Usage: fuzz/server.sh MODEL [SECONDS]
# Serves MODEL on loopback under a cap on memory, and has Schemathesis send it requests made from
# its own OpenAPI description, for ten minutes by default. Fails on a 5xx, a reply that the
# description does not allow, a request that takes 20 seconds, or a traceback in the server's log.
# Needs Linux, and `acclimate` and `schemathesis` (pip install schemathesis) on the PATH.
set -euo pipefail
model=$(realpath "$1")
seconds=${2:-600}
work=$(mktemp -d)
cd "$work"

(ulimit -d 1000000 && ACCLIMATE_TOKEN=fuzz exec acclimate serve "$model" --port 0) 2>server.log &
server=$!
trap 'kill $server 2>/dev/null; wait; cat server.log; rm -rf "$work"' EXIT
until url=$(grep -so 'http://127.0.0.1:[0-9]*' server.log); do
  kill -0 $server
  sleep 0.2
done

checks=not_a_server_error,status_code_conformance,content_type_conformance
checks+=,response_schema_conformance,unsupported_method,ignored_auth
while ((SECONDS < seconds)); do
  schemathesis run "$url/openapi.json" --header 'Authorization: Bearer fuzz' --checks $checks \
    --mode all --max-examples 100 --request-timeout 20 --max-redirects 0 --suppress-health-check all
done
kill -0 $server
! grep -q Traceback server.log
