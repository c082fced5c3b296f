package doctor

import (
	"path"
	"strings"

	"example.com/unspool/internal/stacks"
	"example.com/unspool/module"
)

// A jitRuntime is a runtime that generates code.
type jitRuntime struct {
	files []string // how the names of its program and its library start
	// names is how it is told to name its code, and unwinding how to make that code
	// unwindable. The second is empty if it always is.
	names, unwinding string
}

var jitRuntimes = []*jitRuntime{
	{
		files:     []string{"libjvm.so"},
		names:     "java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit (or jcmd PID Compiler.perfmap)",
		unwinding: "java -XX:+PreserveFramePointer",
	},
	{files: []string{"libcoreclr.so"}, names: "DOTNET_PerfMapEnabled=1"},
	{
		files:     []string{"node", "libnode.so"},
		names:     "node --perf-basic-prof",
		unwinding: "node --perf-prof --perf-prof-unwinding-info",
	},
	{files: []string{"beam.smp"}, names: "erl +JPperf true", unwinding: "erl +JPperf true"},
	// Python comes last, as other runtimes embed it and it seldom generates code itself.
	{files: []string{"python", "libpython"}, names: "python -X perf", unwinding: "python -X perf_jit (3.13 and later), and PYTHON_JIT=0, as its JIT has no unwind records"},
}

// runtimeOf returns the runtime that a process has loaded, or nil if it is none that is known.
func runtimeOf(space *module.Space) *jitRuntime {
	for _, r := range jitRuntimes {
		for mapping := range space.All() {
			if mapping.Module != nil && r.owns(path.Base(mapping.Name)) {
				return r
			}
		}
	}
	return nil
}

// owns reports whether file is the runtime's. A version may follow the name, as in
// python3.13 and libnode.so.108, but not another word, as in node_exporter.
func (r *jitRuntime) owns(file string) bool {
	for _, prefix := range r.files {
		rest, ok := strings.CutPrefix(file, prefix)
		if ok && (rest == "" || rest == "js" || strings.ContainsAny(rest[:1], ".0123456789")) {
			return true
		}
	}
	return false
}

// A process is what the stacks have shown of the runtime of one.
type process struct {
	runtime  *jitRuntime
	searched bool // runtime has been looked for
	// namesGenerated says that some generated code has a name, so there is a map.
	namesGenerated bool
	// namesInterpreted says that V8 gives interpreted functions frames of their own.
	namesInterpreted bool
}

func (d *diagnosis) processOf(pid int) *process {
	p := d.processes[pid]
	if p == nil {
		p = new(process)
		d.processes[pid] = p
	}
	return p
}

// generator returns the current stack's process, with its runtime found. That takes a
// search of its mappings, which is put off until generated code is at fault.
func (d *diagnosis) generator() *process {
	p := d.processOf(d.sample.PID)
	if !p.searched {
		p.runtime = runtimeOf(d.sample.Thread.Space)
		p.searched = true
	}
	return p
}

// noteGenerated notes what the names on a stack show of its runtime's flags, and counts
// the frames of V8's interpreter, each of which hides a function of JavaScript.
func (d *diagnosis) noteGenerated(st *stacks.MachineStack) {
	for _, site := range st.Sites {
		name := site.Locations[0].Function
		switch {
		case strings.HasSuffix(name, "InterpreterEntryTrampoline"):
			d.tallyOf(InterpretedFrames, site).frames++
		case site.Module == nil && name != "" && !isKernel(site):
			p := d.processOf(d.sample.PID)
			p.namesGenerated = true
			p.namesInterpreted = p.namesInterpreted || isInterpretedFunction(name)
		}
	}
}

// isInterpretedFunction knows the names that V8 gives to bytecode, such as "JS:~fib".
// They are on a stack only if each function has its own copy of the interpreter's entry.
func isInterpretedFunction(name string) bool {
	kind, function, _ := strings.Cut(name, ":")
	return kind == "InterpretedFunction" || (strings.HasPrefix(function, "~") && !strings.Contains(kind, " "))
}

func (p *process) explainNames() (detail, remedy string) {
	if p.namesGenerated {
		return "Some generated code is not in the map that its runtime wrote.",
			"The map must be written after the code is made, and be whole: take it when the recording has ended."
	}
	remedy = "Have the runtime write /tmp/perf-PID.map or a jitdump, and keep it"
	if p.runtime != nil {
		remedy += ": " + p.runtime.names
	}
	return "Generated code has no names.", remedy + "."
}

func (p *process) explainUnwinding() (detail, remedy string) {
	remedy = "Have the runtime keep frame pointers, or write a jitdump with unwind records"
	if p.runtime != nil && p.runtime.unwinding != "" {
		remedy += ": " + p.runtime.unwinding
	}
	return "Generated code has neither unwind records nor frame pointers.", remedy + "."
}

func (p *process) explainInterpreted() (detail, remedy string) {
	flags := "--interpreted-frames-native-stack"
	if !p.namesGenerated {
		flags = "--perf-basic-prof " + flags
	}
	return "JavaScript that has not been compiled shows only as V8's InterpreterEntryTrampoline.", "Run node with " + flags + "."
}
