#!/bin/sh
# One child sets a variable for the whole tree. The parent and a later child see it.
set -eu
cd "$(dirname "$0")"

ctx run --env Production --job nightly --set CUSTOMER_NAME=Acme -- sh -ec '
    ctx run --job greet -- ctx var set mycount=3 --scope root
    echo "The parent has $(ctx var get mycount)"
    echo "A later child has $(ctx run --job greet -- printenv mycount)"'
