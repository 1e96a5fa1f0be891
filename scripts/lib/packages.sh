# shellcheck shell=bash
# Sourced by the other scripts: installs what they need from the system's own packages.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/unidle

# Versions of Boost exclude each other, so one that is installed stays. Ubuntu 22.04 has only 1.74, as libboost-dev.
boost_package() {
  local owner
  if [ -e /usr/include/boost/beast.hpp ] && owner=$(dpkg-query -S /usr/include/boost/beast.hpp 2>/dev/null); then
    echo "${owner%%:*}"
  elif apt-cache show libboost1.81-dev 2>/dev/null | grep '^Package:' >/dev/null; then
    echo libboost1.81-dev
  else
    echo libboost-dev
  fi
}

mapfile -t BUILD_PACKAGES < <(awk '!/^(#|libboost)/ { print $1 }' "$ROOT/cmake/libraries.txt")
BUILD_PACKAGES+=(ca-certificates ccache cmake g++ ninja-build tzdata "$(boost_package)")

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Prints those of the named packages that are not installed.
missing_packages() {
  local package
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || echo "$package"
  done
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that the equivalents of these are installed: $*" >&2
    return 0
  fi
  local missing
  mapfile -t missing < <(missing_packages "$@")
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
    echo "Ask an administrator to run: apt-get install ${missing[*]}" >&2
    return 1
  fi
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2 &&
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs what the VS Code extension's lock file names. It is kept in $CACHE, so that a fresh checkout need not wait for it.
install_extension_tools() {
  local source=$ROOT/editors/vscode tools=$CACHE/vscode
  command -v npm >/dev/null || install_packages npm || return 1
  if ! cmp -s "$source/package-lock.json" "$tools/node_modules/.installed-lock.json"; then
    mkdir -p "$tools"
    cp "$source"/{.npmrc,package.json,package-lock.json} "$tools"
    (cd "$tools" && npm ci --loglevel=error --no-audit --no-fund >&2) || return 1
    cp "$source/package-lock.json" "$tools/node_modules/.installed-lock.json"
  fi
  if [ "$(readlink "$source/node_modules")" != "$tools/node_modules" ]; then
    rm -rf "$source/node_modules"
    ln -s "$tools/node_modules" "$source/node_modules"
  fi
}

# Unpacks servers into $CACHE/servers instead of installing them, so that none becomes a system service and none
# touches a Slurm or a database that the machine already has. Only the libraries that they need are installed.
unpack_servers() {
  local tree=$CACHE/servers downloads libraries
  if [ "$(cat "$tree/packages" 2>/dev/null)" != "$*" ]; then
    echo "Unpacking $* into $tree" >&2
    apt-get update -qq >&2 || return 1
    downloads=$(mktemp -d)
    chmod 777 "$downloads"
    (cd "$downloads" && apt-get download -qq "$@") || return 1
    rm -rf "$tree"
    mkdir -p "$tree"
    for package in "$downloads"/*.deb; do
      dpkg-deb -x "$package" "$tree"
      dpkg-deb -f "$package" Depends | tr ',' '\n' | awk '$1 ~ /^(lib|zlib)/ && $1 !~ /^libjs|perl/ { print $1 }'
    done | sort -u >"$tree/libraries"
    rm -rf "$downloads"
    echo "$*" >"$tree/packages"
  fi
  mapfile -t libraries <"$tree/libraries"
  install_packages "${libraries[@]}"
}

# from_conda FOLDER A_FILE_IT_GIVES PACKAGE...
from_conda() {
  [ ! -e "$CACHE/$1/$2" ] || return 0
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  rm -rf "${CACHE:?}/$1"
  "$conda" create -q -y -p "$CACHE/$1" -c conda-forge "${@:3}" >/dev/null
}

# build PRESET [CMAKE_OPTION...]
build() {
  local preset=$1 folder=$ROOT/build
  shift
  [ "$preset" = release ] || folder=$ROOT/build/$preset
  # Ubuntu 22.04's default compiler lacks std::expected.
  if [ -z "${CXX:-}" ] && [ "$(g++ -dumpversion | cut -d. -f1)" -lt 12 ]; then
    install_packages g++-12
  fi
  cmake -S "$ROOT" --preset "$preset" --log-level=WARNING "$@" >/dev/null
  cmake --build "$folder" --parallel "$(nproc)" >&2
}

# install_parts PREFIX COMPONENT...: those of cmake/install.cmake, from the release build.
install_parts() {
  local part
  for part in "${@:2}"; do
    [ "$part" != bundle ] || cmake --build "$ROOT/build" --target launcher >&2
    cmake --install "$ROOT/build" --strip --prefix "$1" --component "$part" >/dev/null
  done
}

# Debian 12's CRIU does not know current kernels. This unpacks Debian 13's, with that release's own libraries and
# loader, and leaves a command at $CACHE/criu/criu.
unpack_criu() {
  local tree=$CACHE/criu work libraries
  [ ! -x "$tree/criu" ] || return 0
  echo "Unpacking CRIU into $tree" >&2
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial" "$work/archives/partial"
  touch "$work/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} trixie main" \
    >"$work/sources.list"
  local apt=(apt-get -qq -o APT::Sandbox::User=root -o Debug::NoLocking=1 -o "Dir::Etc::SourceList=$work/sources.list"
    -o Dir::Etc::SourceParts=/dev/null -o "Dir::State::Lists=$work/lists" -o "Dir::State::status=$work/status"
    -o "Dir::Cache=$work" -o "Dir::Cache::Archives=$work/archives")
  { "${apt[@]}" update && "${apt[@]}" install -y --download-only --no-install-recommends criu; } >&2 || return 1
  rm -rf "$tree"
  mkdir -p "$tree"
  for package in "$work"/archives/{criu_,lib}*.deb; do
    dpkg-deb -x "$package" "$tree"
  done
  rm -rf "$work"
  libraries=$(dirname "$(find "$tree/usr/lib" -name libc.so.6)")
  printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' "$(find "$libraries" -name 'ld-linux*')" "$libraries" \
    "$tree/usr/sbin/criu" >"$tree/criu"
  chmod +x "$tree/criu"
}
