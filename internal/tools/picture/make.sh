#!/bin/sh
# Remakes docs/flamegraph.png, the picture in the README. Run it from the module's root.
# It needs Debian's python3.11, python3-dbg and chromium.
set -eu
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work/unspool" ./cmd/unspool
cp internal/tools/bench/unwind/testdata/mixed.py "$work"
cd "$work"

PATH=/usr/bin ./unspool record --python -F 499 -o flame.html -- python3.11 mixed.py 3

# Chromium does not start as root with its sandbox.
sandbox=
[ "$(id -u)" != 0 ] || sandbox=--no-sandbox
chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
	--disable-component-update --disable-sync --hide-scrollbars --user-data-dir="$work/browser" $sandbox \
	--window-size=1200,440 --screenshot="$root/docs/flamegraph.png" "file://$work/flame.html"
