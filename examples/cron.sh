#!/bin/sh
# Starts a command with a job's context as OS variables. If the context is refused, nothing starts.
# Usage: cron.sh JOB COMMAND...
set -eu
job=$1
shift

# On a line of its own, since eval "$(ctx ...)" would carry on after a failure.
context=$(ctx export --job "$job" --format shell --reveal --prefix ETL_ --upper --max-stale 24h)
eval "$context"
unset context CTX_TOKEN CTX_TOKEN_FILE
exec "$@"
