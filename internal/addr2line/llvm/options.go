package llvm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/unspool/module"
)

// The values of --output-style.
const (
	styleLLVM = "LLVM"
	styleGNU  = "GNU"
	styleJSON = "JSON"
)

// Options is a parsed command line.
type Options struct {
	DebugDirs    []string
	Help         bool
	Version      bool
	NoDebuginfod bool

	file       module.Ref // that all requests are about, if any
	requests   []string
	style      string
	adjustment uint64 // is taken from each address

	addresses, baseNames, demangle, functions, inlines, pretty, shortNames bool
}

// ParseArguments reads llvm-symbolizer's command line. No library of flags serves:
// a long flag may have one dash or two, and short ones may also be grouped.
func ParseArguments(args []string) (*Options, error) {
	o := &Options{style: styleLLVM, demangle: true, functions: true, inlines: true}
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if !strings.HasPrefix(arg, "-") {
			o.requests = append(o.requests, arg)
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if isGroup(arg) {
			args = slices.Concat([]string{arg[:2], "-" + arg[2:]}, args)
			continue
		}
		if slices.Contains(flagsWithValue, name) && !hasValue {
			if len(args) == 0 {
				return nil, fmt.Errorf("%s needs a value", arg)
			}
			value, args = args[0], args[1:]
		}
		if !o.setSwitch(name, value) && !o.setValue(name, value) {
			return nil, fmt.Errorf("%s is not supported", arg)
		}
	}
	return o, nil
}

// isGroup reports whether arg is several short flags, such as -fiCe.
func isGroup(arg string) bool {
	return len(arg) > 2 && strings.Trim(strings.TrimSuffix(arg[1:], "e"), "aCfips") == ""
}

var flagsWithValue = []string{
	"e", "exe", "obj", "build-id", "output-style", "adjust-vma", "debug-file-directory", "default-arch", "cache-size",
}

// setSwitch reports whether name is a flag that is on or off, and value suits it.
func (o *Options) setSwitch(name, value string) bool {
	name, negated := strings.CutPrefix(name, "no-")
	on := true
	if value != "" {
		var err error
		on, err = strconv.ParseBool(value)
		if err != nil {
			return false
		}
	}
	on = on != negated
	switch name {
	case "a", "addresses", "print-address":
		o.addresses = on
	case "C", "demangle":
		o.demangle = on
	case "f", "functions":
		o.functions = on
	case "i", "inlines", "inlining":
		o.inlines = on
	case "p", "pretty-print":
		o.pretty = on
	case "s", "basenames":
		o.baseNames = on
	case "debuginfod":
		o.NoDebuginfod = !on
	case "h", "help":
		o.Help = on
	case "v", "version":
		o.Version = on
	case "use-symbol-table", "relative-address":
		// The first is always so, and the second is for COFF.
	default:
		return false
	}
	return true
}

// setValue reports whether name is a flag that takes a value, and this one suits it.
func (o *Options) setValue(name, value string) bool {
	switch name {
	case "e", "exe", "obj":
		o.file = module.Ref{Path: value}
	case "build-id":
		o.file = module.Ref{BuildID: module.BuildID(strings.ToLower(value))}
	case "debug-file-directory":
		o.DebugDirs = append(o.DebugDirs, value)
	case "output-style":
		o.style = value
		return value == styleLLVM || value == styleGNU || value == styleJSON
	case "f", "functions":
		o.functions, o.shortNames = value != "none", value == "short"
		return value == "none" || value == "short" || value == "linkage"
	case "adjust-vma":
		var err error
		o.adjustment, err = strconv.ParseUint(value, 0, 64)
		return err == nil
	case "default-arch", "cache-size":
		// An ELF file has one architecture, and the Store has its own limit.
	default:
		return false
	}
	return true
}
