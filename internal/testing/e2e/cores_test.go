package e2e

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// parkedThreads are the threads of threads.c, besides the main one.
var parkedThreads = []string{
	"... park sleeper",
	"... park on_signal ... interrupted",
	"... park descend descend descend diver",
	"... crasher",
}

func wantThreads(t *testing.T, stacks []stack, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if i := slices.IndexFunc(stacks, func(st stack) bool { return st.matches(pattern) }); i < 0 {
			t.Errorf("no thread is in %s: %q", pattern, stacks)
		} else {
			stacks[i].want(t, pattern)
		}
	}
	if len(stacks) != len(patterns) {
		t.Errorf("got %d threads, want %d", len(stacks), len(patterns))
	}
}

func TestThreadsOfACore(t *testing.T) {
	const gcore = "gdb -q -nx -batch -iex 'set debuginfod enabled off' -iex 'set debug-file-directory' -ex 'handle SIGUSR1 nostop' -ex run -ex 'gcore core' -ex kill ./prog"
	for name, c := range map[string]struct{ build, run, root string }{
		"kernel":     {"gcc", "./prog", ""},
		"gcore":      {"gcc", gcore, ""},
		"gcore, lld": {"clang-19 -fuse-ld=lld", gcore, ""},
		"qemu":       {"aarch64-linux-gnu-gcc", "qemu-aarch64 -s 262144 -L " + arm64.Sysroot + " ./prog", arm64.Sysroot},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, s := newWorkshop(t), newInspector(t)
			s.opts.Root = c.root
			if c.run == gcore {
				testenv.Tool(t, "gdb")
			}
			w.build(c.build + " -pthread threads.c")
			stacks := s.open(w.crash("ulimit -s 1024; MALLOC_ARENA_MAX=1 " + c.run))
			stacks[0].want(t, "crasher")
			wantThreads(t, stacks, append(parkedThreads, "... main")...)
			for i, st := range stacks {
				if st.Name != "prog" || (st.Signal == 11) != (i == 0) || (st.TID == st.PID) != st.matches("... main") {
					t.Errorf("thread %d of %d, named %q, has signal %d and is in %v", st.TID, st.PID, st.Name, st.Signal, st)
				}
			}
			var code []string
			for m := range stacks[0].Thread.Space.All() {
				if filepath.Base(m.Name) == "prog" {
					code = append(code, fmt.Sprintf("%#x", m.Start))
				}
			}
			if len(code) != 1 || s.warnings != nil {
				t.Errorf("the program's one segment of code is mapped at %v; warnings: %q", code, s.warnings)
			}
			wantSameFromSnapshot(t, stacks)
		})
	}
}

func TestLongjmp(t *testing.T) {
	for _, layout := range []string{"-fPIE -pie", "-fno-pie -no-pie"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.build("g++ " + layout + " longjmp.cc")
			w.run("strip -o stripped prog")
			for stage, want := range map[string]string{
				"before":     "reach deepest between jumper main",
				"after":      "reach afterwards jumper main",
				"destructor": "reach Guard::~Guard jumper main",
			} {
				core := w.crash("./prog " + stage)
				full := newInspector(t).open(core)[0]
				full.want(t, want)

				s := newInspector(t)
				s.opts.Executable = w.path("stripped")
				if bare := s.open(core)[0]; !slices.Equal(bare.frames, full.frames) || !bare.matches("?? ?? ?? ??") {
					t.Errorf("%s: stripped, it gives %v, %v\nin place of %v", stage, bare, bare.frames, full.frames)
				}
			}
		})
	}
}

func TestRebuiltProgramIsNotUsed(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -Wl,--build-id=0x1111111111111111 chain.c")
	core := w.crash("./prog")
	w.run("mv prog ran")
	w.build("gcc -Wl,--build-id=0x2222222222222222 chain.c")

	st := newInspector(t).open(core)[0]
	if !slices.Equal(st.names, []string{"??"}) || st.end.Reason != unwind.NoModule || !errors.Is(st.end.Err, module.ErrMismatch) {
		t.Errorf("got %v", st)
	}
	if end := st.end.String(); !strings.Contains(end, "1111111111111111") || !strings.Contains(end, "2222222222222222") {
		t.Errorf("%q lacks a build ID", end)
	}
	s := newInspector(t)
	s.opts.Executable = w.path("ran")
	s.open(core)[0].want(t, chain)
}

// Without build IDs, a library of qemu's core is told from another by its layout.
func TestWrongSysrootIsNotUsed(t *testing.T) {
	t.Parallel()
	w, s := newWorkshop(t), newInspector(t)
	w.build("aarch64-linux-gnu-gcc callback.c")
	core := w.crash("qemu-aarch64 -s 262144 -L " + arm64.Sysroot + " ./prog")
	w.run("mkdir -p root/lib")
	w.run("cp " + testenv.File(t, arm64.LibDir+"/libm.so.6", "libc6-arm64-cross") + " root/lib/libc.so.6")
	s.opts.Root = w.path("root")
	if st := s.open(core)[0]; !slices.Equal(st.names, []string{"compare", "??"}) || !errors.Is(st.end.Err, module.ErrMismatch) {
		t.Errorf("got %v", st)
	}
}

func TestRebuiltProgramOfQEMUIsNotUsed(t *testing.T) {
	t.Parallel()
	w, s := newWorkshop(t), newInspector(t)
	w.build("aarch64-linux-gnu-gcc chain.c")
	core := w.crash("qemu-aarch64 -s 262144 -L " + arm64.Sysroot + " ./prog")
	w.build("aarch64-linux-gnu-gcc -mbranch-protection=pac-ret chain.c") // longer functions after the same entry point
	s.opts.Root = arm64.Sysroot
	if st := s.open(core)[0]; st.names[0] != "??" || !errors.Is(st.end.Err, module.ErrMismatch) || len(s.warnings) != 1 {
		t.Errorf("got %v, and warnings %q", st, s.warnings)
	}
}

func TestCoreThatMetItsLimit(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc chain.c")
	cut := 0
	for kilobytes := 40; ; kilobytes += 12 {
		s := newInspector(t)
		st := s.open(w.crash(fmt.Sprintf("ulimit -c %d; ./prog", kilobytes)))[0]
		if s.warnings == nil {
			st.want(t, chain)
			break
		}
		cut++
		if !strings.Contains(s.warnings[0], "cut short") || !st.matches("fault") {
			t.Fatalf("at %d KiB: %q, %v", kilobytes, s.warnings, st)
		}
		if st.end.Reason == unwind.Complete {
			st.want(t, chain)
		} else if !strings.Contains(st.end.String(), "cut short") {
			t.Errorf("at %d KiB the end does not give the cause: %v", kilobytes, st)
		}
	}
	if cut == 0 {
		t.Error("no core was cut")
	}
}

func overflowedCore(t testing.TB) (workshop, string) {
	w := newWorkshop(t)
	w.build("gcc overflow.c")
	return w, w.crash("ulimit -s 8192 && env -i ./prog")
}

func TestOverflowOfAWholeStack(t *testing.T) {
	t.Parallel()
	w, core := overflowedCore(t)
	st := newInspector(t).open(core)[0]
	depth := slices.Index(st.names, "outer")
	// The frames are all alike, and fill the stack but for what the kernel put at its top.
	size := st.frames[2].SP - st.frames[1].SP
	if used := uint64(depth) * size; depth < 100_000 || used > 8<<20 || used < 8<<20-32<<10 || st.names[depth+1] != "main" || st.end.Reason != unwind.Complete {
		t.Errorf("got %d frames of %d bytes: %v", depth, size, st)
	}
	if text := testenv.Run(t, w.dir, testenv.Unspool(t), "stack", core); strings.Count(text, "\n") > 30 || !strings.Contains(text, "main") {
		t.Errorf("the command should fold the recursion, but prints %d bytes: %.2000s", len(text), text)
	}
}

// BenchmarkOverflowedCore times the whole command on the core of an 8 MiB stack.
func BenchmarkOverflowedCore(b *testing.B) {
	w, core := overflowedCore(b)
	for _, format := range []string{"text", "json"} {
		b.Run(format, func(b *testing.B) {
			unspool := testenv.Unspool(b)
			var cpu float64
			for b.Loop() {
				cmd := testenv.Command(b, w.dir, unspool, "stack", "--format", format, core)
				if err := cmd.Run(); err != nil {
					b.Fatal(err)
				}
				cpu += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			}
			b.ReportMetric(1000*cpu/float64(b.N), "cpu-ms/op")
		})
	}
}

// asKernelCore lays out a thread as the kernel would have dumped it: every file's
// first page and the stack, and no code.
func asKernelCore(t *testing.T, st stack) []byte {
	const pageSize = 4096
	regs := map[string]uint64{"pc": st.Thread.Regs.PC()}
	for r, v := range st.Thread.Regs.All() {
		regs[st.Arch.RegName(r)] = v
	}
	core := coretest.Core{Arch: st.Arch, PID: st.PID, Signal: st.Signal, Threads: []coretest.Thread{{TID: st.TID, Regs: regs}}}
	for m := range st.Thread.Space.All() {
		if m.Module == nil {
			continue
		}
		info, _ := m.Module.Info()
		file, err := os.ReadFile(info.Path)
		if err != nil || m.Offset != 0 || !bytes.HasPrefix(file, []byte(elf.ELFMAG)) {
			t.Fatalf("%s at offset %#x: %v", m.Name, m.Offset, err)
		}
		core.Segments = append(core.Segments, coretest.Segment{Start: m.Start, End: m.End, Flags: elf.PF_R | elf.PF_X, Path: m.Name, Data: file[:pageSize]})
	}
	copied := st.Thread.Stack
	data := append(make([]byte, copied.Addr%pageSize), copied.Data...)
	start := copied.Addr &^ (pageSize - 1)
	core.Segments = append(core.Segments, coretest.Segment{Start: start, End: start + uint64(len(data)), Flags: elf.PF_R | elf.PF_W, Data: data})
	return core.Bytes()
}

// The example crash handler gives captures of all three architectures. No tool
// here writes a riscv64 core, so one is made from that.
func TestCrashHandler(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.run(target.Triple + "-gcc -c -o handler.o " + filepath.Join(testenv.Root(t), "examples/snapshot-writers/c/crash_snapshot.c"))
			for source, want := range map[string]string{
				"callback.c": "compare ... outer main",
				"abort.c":    "... abort give_up outer main",
				"overflow.c": "recurse recurse ... recurse outer main",
			} {
				w.build(target.Triple + "-gcc handler.o " + source)
				command := "./prog"
				if target.QEMU != "" {
					command = testenv.Tool(t, target.QEMU) + " -s 262144 -L " + target.Sysroot + " ./prog"
				}
				command = "ulimit -c 0; ulimit -s 1024; CRASH_SNAPSHOT=crash.jsonl exec " + command
				if err := testenv.Command(t, w.dir, "sh", "-c", command).Run(); err == nil || !strings.HasPrefix(err.Error(), "signal: ") {
					t.Fatalf("%s should die of its signal, but ended with %v", source, err)
				}
				st := newInspector(t).open(w.path("crash.jsonl"))[0]
				st.want(t, want)
				if target != riscv64 {
					continue
				}
				if err := os.WriteFile(w.path("core"), asKernelCore(t, st), 0o666); err != nil {
					t.Fatal(err)
				}
				if got := newInspector(t).open(w.path("core"))[0]; !slices.Equal(got.frames, st.frames) || got.Signal != st.Signal {
					t.Errorf("the core has %v\nwhere the snapshot has %v", got, st)
				}
			}
		})
	}
}

func TestGDBScript(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -pthread threads.c")
	testenv.Run(t, w.dir, testenv.Tool(t, "gdb"), "-q", "-nx", "-batch", "-iex", "set debug-file-directory",
		"-x", filepath.Join(testenv.Root(t), "examples/snapshot-writers/gdb/snapshot.py"),
		"-ex", "handle SIGUSR1 nostop", "-ex", "run", "-ex", "snapshot threads.jsonl", "./prog")
	stacks := newInspector(t).open(w.path("threads.jsonl"))
	stacks[0].want(t, "crasher")

	// The script saves one stack for each thread, and not what a signal interrupted.
	i := slices.IndexFunc(stacks, func(st stack) bool { return st.Name == "interrupted" })
	if i < 0 || !stacks[i].matches("... park on_signal") || stacks[i].end.Reason != unwind.OtherStack {
		t.Fatalf("got %q", stacks)
	}
	wantThreads(t, slices.Delete(stacks, i, i+1), "... main", "... park sleeper", "... diver", "crasher")
}
