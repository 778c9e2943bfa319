#!/usr/bin/env bash
# Mutation test for the simulation. Removes one safeguard at a time from a temporary copy of the
# source, and expects a violation of the invariant that depends on it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
copy=$root/target/safeguards/source
# A separate target directory, so that a mutated binary is never mistaken for the real build.
export CARGO_TARGET_DIR=$root/target/safeguards/build

reset_copy() {
  rm -rf "$copy"
  mkdir -p "$copy"
  git -C "$root" ls-files -z | tar -C "$root" --null --files-from - -c | tar -C "$copy" --touch -x
}

# replace_text FILE OLD NEW
replace_text() {
  local file=$copy/crates/engine/src/$1 source
  source=$(<"$file")
  if [[ $source != *"$2"* ]]; then
    echo "$1 does not contain \`$2\`; update $0" >&2
    exit 1
  fi
  printf '%s\n' "${source//"$2"/"$3"}" >"$file"
}

run_simulation() {
  (cd "$copy" && cargo test --locked --test simulation nothing_is_posted_twice_or_lost 2>&1)
}

# expect_violation SAFEGUARD VIOLATION
expect_violation() {
  local output
  if output=$(run_simulation) || ! grep -q "^$2" <<<"$output"; then
    printf '%s\nWithout %s, no simulation run reported "%s".\n' "$output" "$1" "$2" >&2
    exit 1
  fi
  echo "Without $1: \"$2\" in $(grep -c "^$2" <<<"$output") simulation runs, such as"
  grep -m 1 -A 1 "^$2" <<<"$output" | sed 's/^/    /'
  reset_copy
}

reset_copy
output=$(run_simulation) || {
  echo "$output" >&2
  exit 1
}
echo "With every safeguard: no simulation run violates an invariant."

# No state is written before the request. A confirmed post still advances the cursors.
replace_text repository/delivery.rs 'state: DeliveryState::Sending' 'state: DeliveryState::Planned'
replace_text repository/delivery.rs 'if !before.is_sendable()' 'if true'
expect_violation "the durable claim" "posted twice"

replace_text jobs/publish/attempt.rs 'marker.key == *key' 'marker.key == *key && false'
replace_text outbox.rs 'if marker.is_some()' 'if false'
expect_violation "the marker check" "posted twice"

# An unconfirmed post also advances the cursors.
replace_text repository/delivery.rs 'if let DeliveryState::Sent(ts) = after' \
  'if let DeliveryState::Sent(ts) = (if after == DeliveryState::Unconfirmed { DeliveryState::Sent(now.into()) } else { after })'
expect_violation "the cursor rule" "never covered"
