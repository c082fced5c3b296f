//go:build linux

package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

const (
	gsymutil = "llvm-gsymutil-19"
	python   = "/usr/bin/python3.11d"
	librbd   = "/usr/lib/x86_64-linux-gnu/librbd.so.1"
)

// An indexTrial is the comparison on one file.
type indexTrial struct {
	dir, unspool string
	file         string
	rounds       int
	addrs        []uint64
	failed       bool
}

func (t *indexTrial) path(name string) string { return filepath.Join(t.dir, name) }

// compareIndexes reports whether all answers agreed. Speed is only printed.
func compareIndexes(dir string, files []string, rounds int) (ok bool) {
	unspool := buildUnspool(dir)
	if len(files) == 0 {
		files = []string{python, debugFileOf("/lib/x86_64-linux-gnu/libc.so.6"), buildRust(dir), unspool}
		if info, _ := module.NewStore(nil).Module(module.Ref{Path: librbd}).Info(); info.DebugPath != "" {
			files = append(files, info.DebugPath)
		} else {
			fmt.Println("librbd is skipped: librbd1-dbg is not installed")
		}
	}
	ok = true
	for _, file := range files {
		t := indexTrial{dir: dir, unspool: unspool, file: file, rounds: rounds, addrs: sample(file, timedAddresses)}
		fmt.Printf("\n%s\n%-34s %10s %10s %8s  %s\n", file, "", "unspool", "LLVM", "ratio", "target")
		t.timeBuilding()
		t.timeCommand()
		t.timeLibrary()
		t.compareWithDWARF()
		t.exchangeGSYM()
		ok = ok && !t.failed
	}
	return ok
}

// A runner is a contender with its standard input.
type runner struct {
	contender
	input string
}

// runInTurn is race for two commands that have inputs of their own.
func (t *indexTrial) runInTurn(ours, theirs *runner) {
	for range t.rounds {
		for _, r := range []*runner{ours, theirs} {
			if r.spent < worthRepeating {
				check(os.WriteFile(t.path("input"), []byte(r.input), 0o600))
				r.runOnce(t.dir, t.path("input"))
			}
			if r.failed {
				log.Fatalf("%s failed", strings.Join(r.argv, " "))
			}
		}
	}
}

func printRatio(what string, ours, theirs, ratio float64, target string) {
	fmt.Printf("%-34s %10.1f %10.1f %7.2fx  %s\n", what, ours, theirs, ratio, target)
}

func printShare(what string, ours, theirs, most float64) {
	printRatio(what, ours, theirs, ours/theirs, fmt.Sprintf("at most %.1fx", most))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (t *indexTrial) timeBuilding() {
	var ours, theirs runner
	ours.argv = []string{t.unspool, "index", "-q", t.file, "-o", t.path("index")}
	theirs.argv = []string{gsymutil, "--quiet", "--num-threads=1", "--convert", t.file, "-o", t.path("llvm.gsym")}
	t.runInTurn(&ours, &theirs)
	printShare("building, CPU ms", milliseconds(ours.cpu), milliseconds(theirs.cpu), 0.8)
	printShare("building, peak MiB", float64(ours.peakKiB)/1024, float64(theirs.peakKiB)/1024, 0.6)
	printShare("size, kB", t.kilobytes("index"), t.kilobytes("llvm.gsym"), 1)
}

func (t *indexTrial) kilobytes(name string) float64 {
	info, err := os.Stat(t.path(name))
	check(err)
	return float64(info.Size()) / 1000
}

// questionsFor returns the input with which llvm-gsymutil looks the addresses up in a file.
func (t *indexTrial) questionsFor(name string) string {
	return strings.ReplaceAll(asLines(t.addrs), "\n", " "+t.path(name)+"\n")
}

func (t *indexTrial) timeCommand() {
	ours, theirs := runner{input: asLines(t.addrs)}, runner{input: t.questionsFor("llvm.gsym")}
	ours.argv = []string{t.unspool, "addr2line", "-fi", "-e", t.path("index")}
	theirs.argv = []string{gsymutil, "--addresses-from-stdin"}
	t.runInTurn(&ours, &theirs)
	what := fmt.Sprintf("%d addresses, CPU ms", len(t.addrs))
	printRatio(what, milliseconds(ours.cpu), milliseconds(theirs.cpu), float64(theirs.cpu)/float64(ours.cpu), "at least 8x as fast")
}

// timeLibrary opens the index anew for each of some addresses, and then looks them
// all up, unsorted, until their names are known.
func (t *indexTrial) timeLibrary() {
	s := symbol.New(&symbol.Options{Names: symbol.Mangled, CacheBytes: symbol.NoCache})
	locations := make([]symbol.Location, 0, 256)
	var firsts []time.Duration
	for _, addr := range t.addrs[:101] {
		began := time.Now()
		store := module.NewStore(nil)
		_, err := s.AppendELF(locations, store.Module(module.Ref{Path: t.path("index")}), addr)
		firsts = append(firsts, time.Since(began))
		check(cmp.Or(err, store.Close()))
	}
	slices.Sort(firsts)
	fmt.Printf("%-34s %10.3f %21s under 1\n", "open and first answer, median ms", milliseconds(firsts[len(firsts)/2]), "")

	store := module.NewStore(nil)
	m := store.Module(module.Ref{Path: t.path("index")})
	var before, after runtime.MemStats
	best := time.Hour
	for range t.rounds + 1 {
		runtime.ReadMemStats(&before)
		began := cpuTime()
		for _, addr := range t.addrs {
			_, _ = s.AppendELF(locations, m, addr) // compareWithDWARF sees any error
		}
		best = min(best, cpuTime()-began)
		runtime.ReadMemStats(&after)
	}
	check(store.Close())
	count := float64(len(t.addrs))
	fmt.Printf("%-34s %10.0f\n", "a lookup, CPU ns", float64(best)/count)
	fmt.Printf("%-34s %10.3f %21s 0\n", "allocations in one", float64(after.Mallocs-before.Mallocs)/count, "")
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// printAgreement prints the share of the addresses at which two answers agreed.
func (t *indexTrial) printAgreement(what string, agreed, of int, least float64) {
	percent := 100 * float64(agreed) / float64(of)
	fmt.Printf("%-34s %9.3f%% %21s at least %v%%\n", what, percent, "", least)
	t.failed = t.failed || percent < least
}

func (t *indexTrial) compareWithDWARF() {
	store := module.NewStore(&module.Options{MaxBytes: module.NoLimit})
	file, index := store.Module(module.Ref{Path: t.file}), store.Module(module.Ref{Path: t.path("index")})
	agreed, asked := 0, 0
	var want, got []symbol.Location
	for _, opts := range []symbol.Options{{Names: symbol.Mangled}, {Names: symbol.Full}, {Names: symbol.Short}, {NoLines: true}} {
		opts.CacheBytes = symbol.NoCache
		s := symbol.New(&opts)
		for _, addr := range t.addrs {
			var wantErr, gotErr error
			want, wantErr = s.AppendELF(want[:0], file, addr)
			got, gotErr = s.AppendELF(got[:0], index, addr)
			asked++
			if slices.Equal(got, want) && (gotErr == nil) == (wantErr == nil) {
				agreed++
			}
		}
	}
	check(store.Close())
	t.printAgreement("same answers as from DWARF", agreed, asked, 100)
}

// exchangeGSYM has both tools read the GSYM file of each, and compares the chains of
// file and line.
func (t *indexTrial) exchangeGSYM() {
	run("", t.unspool, "index", "-q", "--format", "gsym", t.file, "-o", t.path("our.gsym"))
	t.compareReaders("we read LLVM's GSYM as it does", "llvm.gsym", t.path("llvm.gsym"))
	t.compareReaders("LLVM reads ours as we read DWARF", "our.gsym", t.path("index"))
}

// gsymPlace matches the end of a frame that llvm-gsymutil prints.
var gsymPlace = regexp.MustCompile(`^ @ (.+):([1-9]\d*)( \[inlined\])?$`)

func (t *indexTrial) compareReaders(what, theirs, ours string) {
	store := module.NewStore(nil)
	m := store.Module(module.Ref{Path: ours})
	s := symbol.New(&symbol.Options{Names: symbol.Mangled, CacheBytes: symbol.NoCache})
	// Each answer starts a line with its address. Its other lines are indented.
	answers := strings.Split("\n"+run(t.questionsFor(theirs), gsymutil, "--addresses-from-stdin"), "\n0x")[1:]
	if len(answers) != len(t.addrs) {
		log.Fatalf("%s gave %d answers to %d addresses", gsymutil, len(answers), len(t.addrs))
	}
	agreed := 0
	for i, answer := range answers {
		var want, got []string
		for line := range strings.SplitSeq(answer, "\n") {
			if place := gsymPlace.FindStringSubmatch(line[max(strings.LastIndex(line, " @ "), 0):]); place != nil {
				want = append(want, filepath.Clean(place[1])+":"+place[2])
			}
		}
		locations, _ := s.AppendELF(nil, m, t.addrs[i]) // an address that neither knows agrees
		for _, l := range locations {
			if l.File != "" && l.Line != 0 {
				got = append(got, fmt.Sprintf("%s:%d", filepath.Clean(l.File), l.Line))
			}
		}
		if slices.Equal(got, want) {
			agreed++
		}
	}
	check(store.Close())
	t.printAgreement(what, agreed, len(t.addrs), 99.9)
}
