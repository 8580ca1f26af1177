#!/bin/sh
# A child returns two rows, one with a return code, and still succeeds.
set -eu
cd "$(dirname "$0")"

rows=$(mktemp)
trap 'rm -f "$rows"' EXIT
ctx run --env Production --job greet --set CUSTOMER_NAME=Acme --returns "$rows" -- sh -ec '
    ctx return nb_line=3
    ctx return nb_line=0 code=4'
cat "$rows"
