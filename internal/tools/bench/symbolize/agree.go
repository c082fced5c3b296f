//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

const (
	comparedAddresses = 50_000
	leastAgreement    = 0.999
	examplesShown     = 3
)

// An llvmFrame is one frame of llvm-symbolizer's JSON.
type llvmFrame struct {
	FunctionName, FileName                 string
	Line, Column, Discriminator, StartLine int
}

// Kinds of difference in the chain of file:line. The others are only reported.
const (
	differentDepth = "chain: depth"
	differentPlace = "chain: file or line"
)

// agrees reports whether the chains of file:line agree often enough, and shows
// each kind of difference.
func agrees(file string) bool {
	addrs := sample(file, comparedAddresses)
	answers := json.NewDecoder(strings.NewReader(run(asLines(addrs),
		"llvm-symbolizer-19", "--inlines", "--no-demangle", "--output-style=JSON", "--obj", file)))
	store, s := module.NewStore(nil), symbol.New(&symbol.Options{Names: symbol.Mangled})
	m := store.Module(module.Ref{Path: file})
	differences := map[string][]string{}
	for _, addr := range addrs {
		var theirs struct{ Symbol []llvmFrame }
		check(answers.Decode(&theirs))
		ours, err := s.AppendELF(nil, m, addr)
		kind, detail := differ(ours, theirs.Symbol)
		if kind == "" && err != nil {
			kind, detail = "an error of ours", err.Error()
		}
		if kind != "" {
			differences[kind] = append(differences[kind], fmt.Sprintf("%#x: %.300s", addr, detail))
		}
	}
	check(store.Close())
	share := 1 - float64(len(differences[differentDepth])+len(differences[differentPlace]))/float64(len(addrs))
	fmt.Printf("%s: the chain of file:line agrees at %.3f%% of %d addresses\n", file, 100*share, len(addrs))
	for _, kind := range slices.Sorted(maps.Keys(differences)) {
		all := differences[kind]
		fmt.Printf("  %s: %d\n    %s\n", kind, len(all), strings.Join(all[:min(len(all), examplesShown)], "\n    "))
	}
	return share >= leastAgreement
}

// differ names the gravest difference, if there is one.
func differ(ours []symbol.Location, theirs []llvmFrame) (kind, detail string) {
	if len(ours) != len(theirs) {
		return differentDepth, fmt.Sprintf("%d frames, LLVM has %d", len(ours), len(theirs))
	}
	type pair = [2]string
	for _, aspect := range []struct {
		kind string
		of   func(symbol.Location, llvmFrame) pair
	}{
		{differentPlace, func(l symbol.Location, f llvmFrame) pair {
			if l.File == "" && f.Line == 0 && len(ours) == 1 && !strings.Contains(f.FileName, "/") {
				return pair{}
			}
			return pair{fmt.Sprint(l.File, ":", l.Line), fmt.Sprint(f.FileName, ":", f.Line)}
		}},
		{"file of code with no line (only the command takes it from the symbol table)", func(l symbol.Location, f llvmFrame) pair {
			return pair{l.File, f.FileName}
		}},
		{"column or discriminator", func(l symbol.Location, f llvmFrame) pair {
			return pair{fmt.Sprint(l.Column, l.Discriminator), fmt.Sprint(f.Column, f.Discriminator)}
		}},
		{"start line", func(l symbol.Location, f llvmFrame) pair {
			return pair{fmt.Sprint(l.StartLine), fmt.Sprint(f.StartLine)}
		}},
		{"name of an inlined function, scopes aside", func(l symbol.Location, f llvmFrame) pair {
			if !l.Inlined || strings.HasSuffix(l.Linkage, "::"+f.FunctionName) {
				return pair{}
			}
			return pair{l.Linkage, f.FunctionName}
		}},
		{"choice of symbol", func(l symbol.Location, f llvmFrame) pair {
			if l.Inlined {
				return pair{}
			}
			unversioned, _, _ := strings.Cut(f.FunctionName, "@")
			return pair{cmp.Or(demangle.TrimClone(l.Linkage), "??"), cmp.Or(demangle.TrimClone(unversioned), "??")}
		}},
	} {
		for i := range ours {
			if p := aspect.of(ours[i], theirs[i]); p[0] != p[1] {
				return aspect.kind, fmt.Sprintf("%s, LLVM has %s", p[0], p[1])
			}
		}
	}
	return "", ""
}
