#!/bin/sh
# One start for each row, once all the rows have proved valid.
set -eu
cd "$(dirname "$0")"

ctx run --env Production --job pay --each employees.csv -- sh -c 'echo "$EMP_NAME earns $EMP_SALARY"'
