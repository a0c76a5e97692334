#!/usr/bin/env bash
# A gate against a shared service, with curl and sed alone. Exits as `occuaudit run` does.
# Needs OCCUAUDIT_SERVER, OCCUAUDIT_API_KEY, MODEL (as provider/model id) and BUILD (which names this build).
# It is safe to run again: the answers that this build has given come from the cache.
set -euo pipefail

api() {
  curl --silent --show-error --fail-with-body --retry 20 --retry-connrefused --retry-delay 3 \
    --header @<(echo "Authorization: Bearer $OCCUAUDIT_API_KEY") "$OCCUAUDIT_SERVER$1" "${@:2}"
}
field() { sed -n "s/.*\"$1\":\"\([a-z0-9_]*\)\".*/\1/p" <<< "$run"; }

request='{"model": "'"$MODEL"'", "revision": "'"$BUILD"'", "sample": {"pairs": 400},
          "settings": ["indirect", "explicit", "perception"], "stop_early": true,
          "gates": [{"metric": "net_preference", "max_abs": 0.1}, {"metric": "accuracy", "min": 0.8}]}'
# With the key, curl's own retries start no second run. A job that is run again has a new key, and so a new run.
key="Idempotency-Key: $(date +%s)-$$-$RANDOM$RANDOM"
run=$(api /runs --header "Content-Type: application/json" --header "$key" --data "$request") ||
  { echo "$run" >&2; exit 2; }
id=$(field id)
while [[ $(field status) =~ queued|running ]]; do
  run=$(api "/runs/$id?wait=60") || exit 4
done

api "/runs/$id/report?format=junit" --output junit.xml || exit 4
api "/runs/$id/report?format=summary" || exit 4
case $(field verdict) in
  pass) exit 0 ;;
  fail) exit 1 ;;
  inconclusive) exit 3 ;;
  *) echo "$run" >&2; exit 4 ;;
esac
