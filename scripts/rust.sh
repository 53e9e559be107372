# shellcheck shell=bash
# Sourced from the repository's root. Puts a Rust that is new enough on the PATH, through rustup if there is none.

PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
found=$(cargo --version 2>/dev/null | cut -d' ' -f2 || true)
if ! printf '%s\n' "$wanted" "$found" | sort --version-sort --check=quiet; then
  echo "Tracedock needs Rust $wanted or newer; installing it with rustup" >&2
  if ! command -v rustup >/dev/null; then
    curl --proto =https --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none
  fi
  rustup toolchain install stable --profile minimal --component clippy,rustfmt
  export PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH RUSTUP_TOOLCHAIN=stable
fi
