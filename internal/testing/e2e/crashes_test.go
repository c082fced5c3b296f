package e2e

import (
	"strings"
	"testing"
)

const chain = "fault folded middle outer main"

// crashes are programs on which unwinders have failed.
var crashes = []struct {
	name  string
	build string // commands, with ";" between them
	run   string // "./prog" if empty
	want  string
}{
	// Where a file is loaded.
	{name: "PIE", build: "gcc -fPIE -pie chain.c", want: chain},
	{name: "not PIE", build: "gcc -fno-pie -no-pie chain.c", want: chain},
	{name: "static PIE", build: "gcc -static-pie chain.c", want: chain},
	{name: "lld, whose segments all have file offset 0", build: "clang-19 -fuse-ld=lld chain.c", want: chain},
	{name: "mold", build: "gcc -fuse-ld=mold chain.c", want: chain},
	{name: "mold static PIE", build: "gcc -fuse-ld=mold -static-pie chain.c", want: chain},
	{name: "started by the loader", build: "gcc chain.c", run: "/lib64/ld-linux-x86-64.so.2 ./prog", want: chain},
	{
		name:  "library that is moved from its nonzero address",
		build: "gcc -fPIC -shared -Wl,-Ttext-segment=0x400000 library.c -o libpart.so; gcc -no-pie library_user.c -L. -lpart -Wl,-rpath,$ORIGIN",
		want:  "lib_fault lib_entry outer main",
	},
	{name: "vDSO", build: "gcc vdso.c", want: "... ask_time outer main"},
	{name: "generated code", build: "gcc anonymous_code.c", want: "fault ?? outer main"},

	// Where the tables are.
	{name: "only a compressed .debug_frame", build: "gcc -fno-asynchronous-unwind-tables -gz=zlib chain.c", want: chain},
	{name: "no .eh_frame_hdr", build: "gcc -static -Wl,--no-eh-frame-hdr chain.c", want: chain},
	{name: "no section headers", build: "gcc -rdynamic chain.c; llvm-objcopy-19 --strip-sections prog", want: "fault middle outer main"},
	{name: "empty FDE indexed in place of the real one", build: "clang-19 -fuse-ld=lld empty_function.c", want: "fault middle outer main"},
	{name: "assembly without an FDE", build: "gcc bridged.c bridge_no_fde.S", want: "fault bridge outer main"},
	{name: "PLT without an FDE", build: "clang-19 -fuse-ld=lld -Wl,-z,lazy in_plt.c", want: "getppid@plt importer outer main"},

	// What they say.
	{name: "realigned stack", build: "gcc realigned.c", want: "fault realigned outer main"},
	{name: "register after a CFA expression", build: "gcc bridged.c bridge_expression.S", want: "fault bridge outer main"},
	{name: "nested remember_state", build: "gcc bridged.c bridge_remember.S", want: "fault bridge outer main"},
	{name: "calls that end their functions", build: "gcc -fno-toplevel-reorder -fno-reorder-functions -falign-functions=1 noreturn.c", want: chain},

	// Other stacks.
	{name: "fiber", build: "gcc -static fiber.c", want: "fault fiber __start_context"},
	{name: "fiber that has returned", build: "gcc -static -DAT_EXIT fiber.c", want: "fault ... exit __start_context"},
	{
		name: "arm64 fiber", build: "aarch64-linux-gnu-gcc -static fiber.c",
		run: "qemu-aarch64 -s 262144 ./prog", want: "fault fiber __startcontext",
	},
	{name: "split stacks", build: "gcc -fsplit-stack -Wl,--wrap=mmap split.c", want: "grow __morestack grow __morestack grow __morestack main"},

	// How a program dies.
	{name: "call through null", build: "gcc null_call.c", want: "?? caller outer main"},
	{name: "signal at a first instruction", build: "gcc signal.c signal_entry.S", want: "second_fault handler ? entry_fault outer main"},
	{name: "signal on musl", build: "musl-gcc signal.c signal_entry.S", want: "second_fault handler ? entry_fault outer main"},
	{name: "abort on glibc", build: "gcc abort.c", want: "... abort give_up outer main"},
	{name: "abort on musl", build: "musl-gcc abort.c", want: "... abort give_up outer main"},
	{name: "abort on static musl", build: "musl-gcc -static abort.c", want: "... abort give_up outer main"},
	{name: "overflow", build: "gcc overflow.c", run: "ulimit -s 256 && ./prog", want: "recurse recurse ... recurse outer main"},
	{name: "overflow of a thread", build: "gcc -pthread thread_overflow.c", want: "recurse recurse ... recurse worker"},

	// qemu's cores list no files, and have neither the signing mask nor VG.
	{
		name: "arm64 signed return addresses", build: "aarch64-linux-gnu-gcc -static -mbranch-protection=pac-ret+leaf chain.c",
		run: "qemu-aarch64 -s 262144 -cpu max ./prog", want: chain,
	},
	{
		name: "arm64 SVE frame", build: "aarch64-linux-gnu-gcc -static -march=armv8.2-a+sve sve.c",
		run: "qemu-aarch64 -s 262144 -cpu max ./prog", want: "fault scalable outer main",
	},
	{
		name: "arm64 callback from libc", build: "aarch64-linux-gnu-gcc -fomit-frame-pointer -fPIE -pie callback.c",
		run: "qemu-aarch64 -s 262144 -cpu cortex-a72 -L " + arm64.Sysroot + " ./prog", want: "compare ... outer main",
	},
	{name: "x86-64 under qemu", build: "gcc callback.c", run: "qemu-x86_64 -s 262144 ./prog", want: "compare ... outer main"},
}

// build runs commands, of which a compiler that names no output writes "prog".
func (w workshop) build(commands string) {
	w.Helper()
	for line := range strings.SplitSeq(commands, ";") {
		if strings.Contains(line, ".c") && !strings.Contains(line, " -o ") {
			line += " -o prog"
		}
		w.run(line)
	}
}

func TestCrashes(t *testing.T) {
	for _, c := range crashes {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w, s := newWorkshop(t), newInspector(t)
			w.build(c.build)
			if c.run == "" {
				c.run = "./prog"
			}
			if strings.Contains(c.run, arm64.Sysroot) {
				s.opts.Root = arm64.Sysroot
			}
			stacks := s.open(w.crash(c.run))
			stacks[0].want(t, c.want)
			wantSameFromSnapshot(t, stacks)
			if s.warnings != nil {
				t.Errorf("warnings: %q", s.warnings)
			}
		})
	}
}
