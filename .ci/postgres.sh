# shellcheck shell=bash
# A temporary PostgreSQL with TLS, on loopback, for the conformance suite. Source it as root, then:
#
#   install_postgres; trap stop_postgres EXIT; start_postgres
#
# start_postgres exports
#   CONFORMANCE_DATABASE_URL      a superuser's URL, with no query; the server accepts TLS and plain connections
#   CONFORMANCE_DATABASE_CA       the CA of the server's certificate, which names only 127.0.0.1
#   CONFORMANCE_DATABASE_RESTART  a shell command that restarts the server and waits for it

find_postgres_bin_directory() {
  find /usr/lib/postgresql -name initdb -printf '%h\n' 2>/dev/null | sort --version-sort | tail -n 1
}

install_postgres() {
  if [[ -z $(find_postgres_bin_directory) ]] || ! command -v openssl >/dev/null; then
    apt-get update -qq &&
      DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql openssl
  fi
}

create_postgres_certificates() {
  local request=(openssl req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256)
  "${request[@]}" -subj '/CN=Conformance CA' -keyout "$1/ca.key" -out "$1/ca.crt" 2>/dev/null &&
    "${request[@]}" -subj '/CN=Conformance server' -keyout "$1/server.key" -out "$1/server.crt" \
      -CA "$1/ca.crt" -CAkey "$1/ca.key" \
      -addext 'subjectAltName=IP:127.0.0.1' -addext 'basicConstraints=CA:FALSE' 2>/dev/null
}

start_postgres() {
  local bin dir password port
  bin=$(find_postgres_bin_directory)
  dir=$(mktemp -d /tmp/slack-triage-postgres.XXXXXX) || return
  postgres_dir=$dir
  postgres_ctl=(env -C "$dir" runuser -u postgres -- "$bin/pg_ctl" -D "$dir/data" -l "$dir/log" --silent --wait)

  password=$(openssl rand -hex 16)
  printf '%s\n' "$password" >"$dir/password"
  create_postgres_certificates "$dir" || return
  chown -R postgres: "$dir" || return
  env -C "$dir" runuser -u postgres -- "$bin/initdb" -D "$dir/data" --no-sync --encoding UTF8 --locale C.UTF-8 \
    --auth scram-sha-256 --pwfile "$dir/password" >/dev/null || return
  cat >>"$dir/data/postgresql.conf" <<EOF
listen_addresses = '127.0.0.1'
unix_socket_directories = '$dir'
max_connections = 200
fsync = off
ssl = on
ssl_cert_file = '$dir/server.crt'
ssl_key_file = '$dir/server.key'
EOF

  # Below the ephemeral range, so that no client takes the port during a restart.
  for port in $(shuf -i 20000-29999 -n 5); do
    printf 'port = %s\n' "$port" >>"$dir/data/postgresql.conf"
    if "${postgres_ctl[@]}" start; then
      export CONFORMANCE_DATABASE_URL="postgres://postgres:$password@127.0.0.1:$port/postgres"
      export CONFORMANCE_DATABASE_CA="$dir/ca.crt"
      export CONFORMANCE_DATABASE_RESTART="${postgres_ctl[*]} --mode fast restart"
      return
    fi
  done
  cat "$dir/log" >&2
  return 1
}

stop_postgres() {
  [[ -n ${postgres_dir:-} ]] || return 0
  "${postgres_ctl[@]}" --mode immediate stop || true
  rm -rf "$postgres_dir"
  unset postgres_dir CONFORMANCE_DATABASE_URL CONFORMANCE_DATABASE_CA CONFORMANCE_DATABASE_RESTART
}
