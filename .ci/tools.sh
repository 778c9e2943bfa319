# shellcheck shell=bash
# Installs the external programs that the conformance suite runs, and exports their paths:
#
#   SHARED_DIR          real exports, feeds and Slack's samples, which are not part of the project
#   CONFORMANCE_CLAUDE  the Claude Code CLI, at the tested version
#   CONFORMANCE_PYTHON  a Python with Slack's SDK and the linters
#   EMU_DIR             two independent Slack emulators

CLAUDE_PACKAGE=@anthropic-ai/claude-code@2.1.361

# Installs the CLI as $1/node_modules/.bin/claude. npm 12 runs the script that installs the binary
# only if package.json allows it.
install_claude() {
  mkdir -p "$1"
  printf '{"private": true, "allowScripts": {"%s": true}}\n' "${CLAUDE_PACKAGE%@*}" >"$1/package.json"
  npm install --silent --no-package-lock --prefix "$1" "$CLAUDE_PACKAGE"
}

install_tools() {
  local tools=${CONFORMANCE_TOOLS:-$PWD/target/conformance} package missing=()
  SHARED_DIR=$(realpath -e "${SHARED_DIR:-../shared}")
  export SHARED_DIR CONFORMANCE_CLAUDE=$tools/claude/node_modules/.bin/claude
  export CONFORMANCE_PYTHON=$tools/python/bin/python EMU_DIR=$tools/emulators

  for package in curl docker-compose iproute2 procps prometheus prometheus-alertmanager shellcheck strace systemd; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  fi

  install_claude "$tools/claude"
  [[ -x $CONFORMANCE_PYTHON ]] || python3 -m venv "$tools/python"
  "$CONFORMANCE_PYTHON" -m pip install --quiet --requirement .ci/requirements.txt
  [[ -x $EMU_DIR/venv/bin/backlot ]] || bash "$SHARED_DIR/start-emulator.sh" install
}
