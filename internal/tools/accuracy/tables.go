package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
)

// maxDisagreed is the target, in percent.
const maxDisagreed = 0.1

func tablesCommand(args []string) error {
	flags := flag.NewFlagSet("accuracy tables", flag.ExitOnError)
	bare := flags.Bool("bare", false, "hide the dynamic symbols too")
	misses := flags.Int("misses", 0, "list this `number` of the worst functions of each file")
	_ = flags.Parse(args) // exits on error
	paths := flags.Args()
	if len(paths) == 0 {
		for _, target := range testenv.Targets {
			paths = append(paths, filepath.Join(target.LibDir, "libc.so.6"), filepath.Join(target.LibDir, "libstdc++.so.6"))
		}
		paths = append(paths, "/usr/bin/python3.11")
	}
	var offTarget error
	for _, path := range paths {
		c, err := truth.CompareTables(path, *bare)
		if err != nil {
			return err
		}
		fmt.Printf("%-42s %7d instructions  agreed %.3f%%  declined %.3f%%  disagreed %.3f%%\n",
			path, c.Total(), c.Percent(c.Agreed), c.Percent(c.Declined), c.Percent(c.Disagreed))
		slices.SortStableFunc(c.Misses, func(a, b truth.TableMiss) int { return cmp.Compare(b.Count, a.Count) })
		for _, m := range c.Misses[:min(*misses, len(c.Misses))] {
			what := "declined"
			if m.Disagreed {
				what = fmt.Sprintf("disagreed: table %v, derived %v", m.Table, m.Derived)
			}
			fmt.Printf("%7d in %#x, from %#x, %s\n", m.Count, m.Function, m.Addr, what)
		}
		if c.Percent(c.Disagreed) >= maxDisagreed {
			offTarget = errors.Join(offTarget, fmt.Errorf("%s: %g%% or more disagree", path, maxDisagreed))
		}
	}
	return offTarget
}
