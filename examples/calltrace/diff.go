package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

var errRegression = errors.New("regression")

// diff compares two traces, or JSON reports of them.
func diff(w io.Writer, paths [2]string, opts *options) error {
	m, _ := metricOf(opts.key)
	var reports [2]*report
	for side, path := range paths {
		sideOpts := *opts
		if side == baseSide {
			sideOpts.exe = opts.baseExe
		}
		r, err := loadReport(path, &sideOpts)
		if err != nil {
			if side == baseSide && errors.As(err, new(wrongBinary)) {
				return fmt.Errorf("%w (for BASE that is --base-exe), or compare a report saved with --format json", err)
			}
			return err
		}
		for _, notice := range r.Notices {
			writeNotices(w, []string{printable(path + ": " + notice)})
		}
		if err := m.checkIn(r, path); err != nil {
			return err
		}
		reports[side] = r
	}
	if reports[baseSide].Summary.Subtracted != reports[newSide].Summary.Subtracted {
		return errors.New("only one side has the hooks' overhead subtracted: use --subtract-overhead for both or neither")
	}
	return writeChanges(w, reports, m, opts)
}

// writeChanges writes the table. It returns errRegression if a row is past --fail-over.
func writeChanges(w io.Writer, reports [2]*report, m metric, opts *options) error {
	const line = "%10v %10v %10v  %v\n"
	fmt.Fprintf(w, line, "base", "new", "change", opts.key+" by function")
	var failed []change
	var listed, omitted int
	for _, c := range compare(reports, m) {
		if c.longest < uint64(opts.minTime) || max(c.value[baseSide], c.value[newSide]) < opts.minCount {
			continue
		}
		// A function that is new may only have been renamed. If it is not, the total grows.
		fails := c.present[baseSide] && c.percent() > opts.failOver
		if fails {
			failed = append(failed, c)
		}
		switch {
		case !fails && math.Abs(c.percent()) < opts.threshold:
		case !fails && listed >= opts.top:
			omitted++
		default:
			listed++
			fmt.Fprintf(w, line, m.format(c.value[baseSide]), m.format(c.value[newSide]), c.describe(), c.name)
		}
	}
	writeOmitted(w, listed+omitted, listed)
	if len(failed) > 0 {
		return fmt.Errorf("%w: %s grew by more than %g%% in %d of the rows, such as %s by %s",
			errRegression, opts.key, opts.failOver, len(failed), failed[0].name, failed[0].describe())
	}
	return nil
}

// loadReport reads a report in JSON, or makes one from a trace.
func loadReport(path string, opts *options) (*report, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	var head [len(magic)]byte
	if _, err := f.ReadAt(head[:], 0); err == nil && isTrace(head[:]) {
		return analyse(f, opts, func(*trace) observer { return noObserver{} })
	}
	var r report
	if err := json.NewDecoder(f).Decode(&r); err != nil || r.Version != reportVersion {
		return nil, fmt.Errorf("%s: neither a trace from calltrace.c nor a report from --format json", path)
	}
	return &r, nil
}
