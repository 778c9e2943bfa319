# shellcheck shell=bash
# The benchmark's scripts run from a copy under target/, next to the packages that they import.

export BENCH_PEERS=$PWD/target/peers

install_peers() {
  mkdir -p "$BENCH_PEERS"
  cp bench/peers/*.{js,json,py} "$BENCH_PEERS"
  npm install --silent --no-package-lock --prefix "$BENCH_PEERS"
}

lint_peers() {
  (cd "$BENCH_PEERS" && npm run --silent lint)
}
