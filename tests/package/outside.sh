#!/usr/bin/env bash
# Uses the crates as a stranger would: from outside the checkout, and on the oldest Rust that they declare.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD

cargo_home=${CARGO_HOME:-$HOME/.cargo}
work=$(mktemp -d)
# Cargo names its copies of a repository after the last part of the URL.
name=redisson-lock-$(basename "$work")
trap 'rm -rf "$work" "$cargo_home"/git/{db,checkouts}/"$name"-*' EXIT

published=$(cargo metadata --no-deps --format-version 1 | jq '[.packages[] | select(.publish != [])]')
mapfile -t crates < <(jq -r '.[].name' <<<"$published")
version=$(jq -er '.[0].version' <<<"$published")
oldest=$(jq -er 'map(.rust_version) | unique | select(length == 1)[0]' <<<"$published")
rustup run "$oldest" rustc --version 2>/dev/null || rustup toolchain install "$oldest" --profile minimal --no-self-update

# Every build shares one target directory, so that each dependency is compiled once.
old_cargo() {
  (cd "$work" && CARGO_TARGET_DIR=$root/target/outside CARGO_PROFILE_DEV_DEBUG=false rustup run "$oldest" cargo --quiet "$@")
}

with_redis() {
  cargo run --quiet --example with_redis -- "$@"
}

# Builds and runs a new project whose dependency on the library is $1. More arguments go to Cargo.
first_lock() {
  mkdir -p "$work/project/src"
  cp tests/guide/examples/first_lock.rs "$work/project/src/main.rs"
  cp Cargo.lock "$work/project"
  cat >"$work/project/Cargo.toml" <<TOML
[package]
name = "first-lock"
edition = "2024"

[dependencies]
redisson-lock = $1
tokio = { version = "1", features = ["macros", "rt"] }
TOML
  old_cargo build --manifest-path project/Cargo.toml "${@:2}"
  with_redis target/outside/debug/first-lock
}

echo "-- from the output of cargo package (at $SECONDS s)"
cargo package --quiet --allow-dirty --no-verify --target-dir "$work/packaged" "${crates[@]/#/--package=}"
patches=()
for crate in "${crates[@]}"; do
  tar -xzf "$work/packaged/package/$crate-$version.crate" -C "$work"
  for file in README.md LICENSE-MIT LICENSE-APACHE; do
    [[ -s $work/$crate-$version/$file ]] || {
      echo "the package $crate has no $file" >&2
      exit 1
    }
  done
  [[ $crate == *-cli ]] || patches+=(--config "patch.crates-io.$crate.path='$work/$crate-$version'")
done
first_lock "\"$version\"" "${patches[@]}"

echo "-- from a git URL (at $SECONDS s)"
# A repository of the working tree, so that what is not yet committed is checked too.
git init --quiet "$work/$name"
snapshot=(git --git-dir "$work/$name/.git" --work-tree "$root" -c user.name=check -c user.email=)
"${snapshot[@]}" add --all
"${snapshot[@]}" commit --quiet --no-gpg-sign --message "Working tree"
first_lock "{ git = \"file://$work/$name\" }"

echo "-- rlock from the git URL (at $SECONDS s)"
old_cargo install --debug --locked --root "$work" --git "file://$work/$name" redisson-lock-cli
# shellcheck disable=SC2016 # The inner shell has the variable.
with_redis sh -c '"$0" --url "$REDIS_URL" run lock:first -- "$0" --url "$REDIS_URL" list' "$work/bin/rlock" | grep lock:first
