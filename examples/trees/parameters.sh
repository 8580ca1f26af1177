#!/bin/sh
# A parent's parameter passes down to a child that declares it.
set -eu
cd "$(dirname "$0")"

ctx run --env Production --job nightly --set CUSTOMER_NAME=Acme -- \
    ctx run --job greet -- sh -c 'echo "Hello, $CUSTOMER_NAME"'
