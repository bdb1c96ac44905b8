#!/usr/bin/env bash
# Fails if a public API names a type of fred, or if the library's names a type of an internal crate.
set -euo pipefail
cd "$(dirname "$0")/../.."

RUSTDOC=$PWD/tests/package/rustdoc-json.sh RUSTDOCFLAGS="-Z unstable-options --output-format json" \
  cargo doc --quiet --workspace --lib --all-features --no-deps

# Each type, trait and re-export in a crate's public items. Blanket implementations are other crates' doing.
named_by() {
  jq -r '.paths as $paths | .index[] | select(.crate_id == 0 and .inner.impl?.blanket_impl == null)
    | .inner | .. | objects | select(has("id")) | $paths[.id | tostring].path // empty | join("::")' \
    "target/doc/$1.json" | sort -u
}

# Checks that the API of $1 names $2, so that a change of format can't pass for a clean API, and nothing like $3.
check() {
  local names
  names=$(named_by "$1")
  grep -q "^$2" <<<"$names" || {
    echo "can't read the API of $1: it names nothing from $2" >&2
    return 1
  }
  if grep -E "^($3)::" <<<"$names" >&2; then
    echo "the public API of $1 names the types above" >&2
    return 1
  fi
}

fred='fred|redis_protocol'
check redisson_lock redisson_lock_config "$fred|redisson_lock_(lua|pubsub|transport|watchdog)"
check redisson_lock_transport redisson_lock_config "$fred"
