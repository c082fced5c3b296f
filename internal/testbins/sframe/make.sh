#!/bin/sh
# Remakes the SFrame fixtures. Each version of the format needs its own binutils:
# 2.40 (Debian 12) for 1, 2.45 for 2 and 2.46 for 3. Name each of the newer ones by
# what stands before "as" and "ld" in its paths; those not named are left as they are.
#
#	SFRAME2_X86_64=/opt/binutils-2.45/bin/x86_64-linux-gnu- go generate
set -eu
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# build OUTPUT VERSION TRIPLE BINUTILS [LINKER]
build() {
	[ -n "$4" ] || return 0
	flags=
	[ "$3" = aarch64-linux-gnu ] && flags=-mbranch-protection=pac-ret
	"$3-gcc" -O2 -fPIC -fno-ident $flags -S -o "$work/frames.s" src/frames.c
	"$3-gcc" -E -P -DVERSION="$2" -o "$work/marks.s" src/marks.S
	for name in frames marks; do
		"${4}as" --gsframe -o "$work/$name.o" "$work/$name.s"
	done
	"${5:-${4}ld}" -shared -s --eh-frame-hdr -z max-page-size=4096 -z noseparate-code -z norelro \
		-o "$1" "$work/marks.o" "$work/frames.o"
	chmod -x "$1"
}

build v1-x86-64.so 1 x86_64-linux-gnu x86_64-linux-gnu-
build v1-arm64.so 1 aarch64-linux-gnu aarch64-linux-gnu-
build v1-x86-64-lld.so 1 x86_64-linux-gnu x86_64-linux-gnu- ld.lld-19
build v2-x86-64.so 2 x86_64-linux-gnu "${SFRAME2_X86_64:-}"
build v2-arm64.so 2 aarch64-linux-gnu "${SFRAME2_ARM64:-}"
build v3-x86-64.so 3 x86_64-linux-gnu "${SFRAME3_X86_64:-}"
