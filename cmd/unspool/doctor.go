package main

import (
	"cmp"
	"errors"
	"fmt"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/output/doctorout"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/module"
)

const doctorHelp = `Usage: unspool doctor [flags] FILE | - | --pid PID
       unspool doctor [flags] FILE | DIR ...

Says what each module has: symbols, line information, unwind tables and frame
pointers. FILE is a program or library, or a core, minidump, perf.data recording
or snapshot. For a capture or a process it also ranks what broke stacks or left
frames unnamed. Each finding comes with its remedy.

Given a folder or several paths, it examines every program and library in them.
The exit status is 3 if it finds a problem that --fail-on names.

Examples:
  unspool doctor ./server
  unspool doctor perf.data
  unspool doctor dist --fail-on no-frame-pointers,no-unwind-tables
  unspool doctor --methods frame-pointer --pid 1234
`

// A doctorCommand is the parsed flags of doctor.
type doctorCommand struct {
	env       *environment
	in        inputFlags
	to        outputFlags
	unwinding unwindFlags
	json      bool
	failOn    problemList
}

func runDoctor(env *environment, args []string) error {
	c := &doctorCommand{env: env}
	flags := newFlags("doctor")
	format := newChoice(flags, "format", "the form of the output", "text", "json")
	flags.Var(&c.failOn, "fail-on", "exit with status 3 on finding one of these problems, comma-separated, such as no-frame-pointers")
	c.to.register(flags)
	c.in.register(flags)
	c.in.registerNames(flags)
	c.unwinding.register(flags)
	if err := parseFlags(env, flags, doctorHelp, args); err != nil {
		return err
	}
	if err := c.unwinding.check(flags); err != nil {
		return err
	}
	c.json = format.String() == "json"
	if namesManyFiles(flags) {
		return c.examineFiles(flags.Args())
	}
	if err := c.in.check(flags); err != nil {
		return err
	}

	src, err := c.in.open(env)
	if errors.Is(err, corefile.ErrNotCore) {
		if !isPlainELF(c.in.path) {
			return fmt.Errorf("%w: to examine a binary, give its path, uncompressed", err)
		}
		return c.examineBinary()
	}
	if err != nil {
		return err
	}
	defer src.close()
	return c.diagnoseCapture(src)
}

// examineBinary examines an ELF file that is no core.
func (c *doctorCommand) examineBinary() error {
	c.warnOfCaptureFlags(c.in.path)
	if len(c.failOn) == 0 {
		return c.describeBinary()
	}
	// A check is stricter than a description: a debug file, which has no code, must not pass it.
	inventory, unchecked := c.takeInventory([]string{c.in.path})
	if unchecked == nil {
		if err := unlessClosedPipe(c.writeModule(&inventory.Modules[0])); err != nil {
			return err
		}
	}
	return c.judge(inventory, unchecked)
}

func (c *doctorCommand) warnOfCaptureFlags(path string) {
	for _, unused := range []string{c.in.exe.path, c.in.sysroot.path, c.in.kallsyms.path} {
		if unused != "" {
			c.env.warnf("%s is not used: --exe, --sysroot and --kallsyms go with a capture, and %s is none", unused, path)
		}
	}
}

func (c *doctorCommand) describeBinary() error {
	store := c.in.newStore()
	defer closeStore(store, c.env.warn)
	m := store.Module(module.Ref{Path: c.in.path})
	if prepare := newPreparer(c.env, func() {}); prepare != nil {
		prepare(m)
	}
	facts := doctor.Examine(m)
	if facts.Err != nil {
		return facts.Err
	}
	return c.writeModule(&facts)
}

func (c *doctorCommand) writeModule(facts *doctor.Module) error {
	out, err := createOutput(c.env, c.to.path, 0o666, c.in.files(c.env))
	if err != nil {
		return err
	}
	if c.json {
		return out.finish(doctorout.ModuleJSON(out, facts))
	}
	return out.finish(doctorout.ModuleText(out, facts, wantsColor(out)))
}

func (c *doctorCommand) diagnoseCapture(src *input) error {
	out, err := createOutput(c.env, c.to.path, 0o666, c.in.files(c.env))
	if err != nil {
		return err
	}
	src.showBar = !c.to.quiet && isTerminal(c.env.stderr)
	r, damage := doctor.Diagnose(src.samples(), &doctor.Options{Unwind: c.unwinding.Options, Prepare: newPreparer(c.env, src.clear)})
	switch {
	case damage != nil && r.Stacks == 0:
		// There is nothing to report but the damage.
	case c.json:
		err = doctorout.DiagnosisJSON(out, r)
	default:
		err = doctorout.DiagnosisText(out, r, wantsColor(out))
	}
	if err := unlessClosedPipe(out.finish(cmp.Or(damage, err))); err != nil {
		return err
	}
	if r.Stacks == 0 && len(c.failOn) > 0 {
		return errors.New("the capture has no stacks, so --fail-on has nothing to check")
	}
	return c.failIfAny(r.Find(c.failOn...))
}
