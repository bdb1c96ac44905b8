#!/usr/bin/env bash
# Rustdoc's JSON output is unstable. Unlocking it here, for rustdoc alone, keeps Cargo from rebuilding anything.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
