package codeflow_test

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// TestListings checks the claims in testdata/ARCH*.s, each of which shows the
// patterns of code that some heuristics exist for. A claim is a comment on an
// instruction, about the moment before it runs:
//
//	// => RULE                  the analysis derives this rule, or "none"
//	// generated => RULE        it does so when told that the code is a JIT's
//	// table RULE => VERDICT    what comes of checking a table that has this rule
//	// cfi => VERDICT           the same for the listing's own .cfi directives
//	// calling => VERDICT       the same, while the callee of this call runs
//
// A RULE is "outermost", or the CFA and then any of NAME=OFFSET (from the CFA),
// NAME=REGISTER, NAME=same and NAME=lost. The return address is named ra. A
// derived rule may end with "proven" or "guessed", for whether it can overrule a table.
//
// A VERDICT is "implausible", "contradicted" or "believed", for what the quick
// checks say, and then "corrected" or "kept", for what the analysis does. With .cfi
// directives "believed" stands alone, and "corrected" is followed by the new CFA.
//
// The macros that listings use are in testdata/macros.inc.
func TestListings(t *testing.T) {
	for _, target := range testenv.Targets {
		for _, path := range listingsOf(t, target) {
			t.Run(filepath.Base(path), func(t *testing.T) {
				for _, failure := range assemble(t, target, path).failures(t) {
					t.Error(failure)
				}
			})
		}
	}
}

// With no section headers, the code is found by its segments.
func TestFileWithoutSections(t *testing.T) {
	target := testenv.Targets[slices.IndexFunc(testenv.Targets, func(t testenv.Target) bool { return t.Arch == machine.AMD64 })]
	l := assemble(t, target, filepath.Join("testdata", "x86-64-manual.s"))
	image, err := os.ReadFile(l.program)
	if err != nil {
		t.Fatal(err)
	}
	clear(image[0x28:0x30]) // e_shoff
	clear(image[0x3c:0x40]) // e_shnum and e_shstrndx
	if err := os.WriteFile(l.program, image, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, failure := range l.failures(t) {
		t.Error(failure)
	}
}

// A PLT is entered only by calls, so a sample there does not cost a pass over the file.
func TestPLTNeedsNoIndex(t *testing.T) {
	target := testenv.Targets[slices.IndexFunc(testenv.Targets, func(t testenv.Target) bool { return t.Arch == machine.AMD64 })]
	l := assemble(t, target, filepath.Join("testdata", "x86-64-cold.s"))
	head := l.claims[len(l.claims)-5]
	use(t, l.program, func(a *codeflow.Analyzer) {
		if got := describe(a, l.arch, head.addr, head.want); got != head.want || a.HasIndex() {
			t.Errorf("%s: got %s, want %s; index built: %v", head.where, got, head.want, a.HasIndex())
		}
	})
}

func listingsOf(t *testing.T, target testenv.Target) []string {
	paths, err := filepath.Glob(filepath.Join("testdata", target.Arch.String()+"*.s"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no listings for %v: %v", target.Arch, err)
	}
	return paths
}

// A listing is an assembled file of testdata.
type listing struct {
	arch      machine.Arch
	program   string // has no symbols but those of functions
	claims    []claim
	texts     []codeflow.Text
	functions []elf.Symbol
}

// A claim is the comment "// given => want" on the instruction at addr.
type claim struct {
	where       string
	addr        uint64
	given, want string
}

// assemble links a listing, and finds the address of each claim.
func assemble(t *testing.T, target testenv.Target, path string) *listing {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	macros, err := filepath.Abs(filepath.Join("testdata", "macros.inc"))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	l := &listing{arch: target.Arch, program: filepath.Join(dir, "program")}

	var labelled strings.Builder
	for i, line := range strings.Split(string(text), "\n") {
		code, comment, _ := strings.Cut(line, "//")
		given, want, isClaim := strings.Cut(comment, " => ")
		if isClaim && code != "" {
			fmt.Fprintf(&labelled, "claim%d: ", len(l.claims))
			where := fmt.Sprintf("%s:%d", path, i+1)
			l.claims = append(l.claims, claim{where: where, given: strings.TrimSpace(given), want: want})
		}
		fmt.Fprintln(&labelled, code)
	}
	if len(l.claims) == 0 {
		t.Fatalf("%s makes no claims", path)
	}
	if err := os.WriteFile(filepath.Join(dir, "listing.S"), []byte(labelled.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, target.Tool(t, "gcc"), "-static", "-nostdlib", "-include", macros, "-o", "labelled", "listing.S")
	l.read(t, filepath.Join(dir, "labelled"))

	strip := []string{target.Tool(t, "strip"), "--strip-all", "-o", l.program, "labelled"}
	for _, function := range l.functions {
		strip = append(strip, "--keep-symbol="+function.Name)
	}
	testenv.Run(t, dir, strip...)
	return l
}

// read takes the code, the functions and the claims' addresses from a linked listing.
func (l *listing) read(t *testing.T, path string) {
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, symbol := range symbols {
		var i int
		if _, err := fmt.Sscanf(symbol.Name, "claim%d", &i); err == nil {
			l.claims[i].addr = symbol.Value
		} else if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC {
			l.functions = append(l.functions, symbol)
		}
	}
	for _, section := range file.Sections {
		if section.Flags&elf.SHF_EXECINSTR == 0 {
			continue
		}
		code, err := section.Data()
		if err != nil {
			t.Fatal(err)
		}
		l.texts = append(l.texts, codeflow.Text{Addr: section.Addr, Code: code})
	}
}

// failures returns a message for each claim that does not hold.
func (l *listing) failures(t *testing.T) (messages []string) {
	generated := codeflow.New(codeflow.Source{Arch: l.arch, Texts: l.texts, Generated: true, Bounds: l.boundsAt})
	use(t, l.program, func(a *codeflow.Analyzer) {
		for _, c := range l.claims {
			var got string
			switch kind, frameRule, _ := strings.Cut(c.given, " "); kind {
			case "":
				got = describe(a, l.arch, c.addr, c.want)
			case "generated":
				got = describe(generated, l.arch, c.addr, c.want)
			case "table":
				got = l.checkTable(a, parseRule(t, l.arch, frameRule), c.addr)
			case "cfi", "calling":
				got = l.checkCFI(t, a, c.addr, kind == "calling")
			default:
				t.Fatalf("%s: unknown kind of claim %q", c.where, kind)
			}
			if got != c.want {
				messages = append(messages, fmt.Sprintf("%s: got %s, want %s", c.where, got, c.want))
			}
		}
	})
	return messages
}

// boundsAt returns the bounds of the function at addr, if it has a symbol.
func (l *listing) boundsAt(addr uint64) codeflow.Bounds {
	for _, f := range l.functions {
		if addr-f.Value < f.Size {
			return codeflow.Bounds{Start: f.Value, End: f.Value + f.Size, Named: true, Whole: true}
		}
	}
	return codeflow.Bounds{}
}

func (l *listing) codeAt(addr uint64) []byte {
	for _, text := range l.texts {
		if offset := addr - text.Addr; offset < uint64(len(text.Code)) {
			return text.Code[offset:]
		}
	}
	return nil
}

func use(t testing.TB, path string, fn func(*codeflow.Analyzer)) {
	store := objfile.NewStore([]string{}, -1)
	defer store.Close()
	err := store.Handle(objfile.Ref{Path: path}).Use(func(o *objfile.OpenModule) error {
		a, err := codeflow.Of(o)
		if err == nil {
			fn(a)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// parseRule reads a rule. What the text leaves out is as on entry to a function.
func parseRule(t *testing.T, arch machine.Arch, text string) rule.Rule {
	frameRule := rule.Entry(arch)
	if text == "outermost" {
		frameRule.Outermost = true
		return frameRule
	}
	register := func(name string) machine.Reg {
		reg, ok := arch.Reg(name)
		if !ok {
			t.Fatalf("rule %q: no register %q", text, name)
		}
		return reg
	}
	fields := strings.Fields(text)
	base, offsetText, _ := strings.Cut(fields[0], "+")
	offset, err := strconv.Atoi(offsetText)
	if err != nil {
		t.Fatalf("rule %q: %v", text, err)
	}
	frameRule.CFA = rule.Loc{Kind: rule.RegPlus, Reg: register(base), Offset: int32(offset)}
	for _, field := range fields[1:] {
		name, place, _ := strings.Cut(field, "=")
		var loc rule.Loc
		if offset, err := strconv.Atoi(place); err == nil {
			loc = rule.Loc{Kind: rule.AtCFA, Offset: int32(offset)}
		} else if place == "same" {
			loc = rule.Loc{Kind: rule.Same}
		} else {
			loc = rule.Loc{Kind: rule.RegPlus, Reg: register(place)}
		}
		if name == "ra" {
			frameRule.Return = loc
		} else {
			frameRule.Regs[register(name)] = loc
		}
	}
	return frameRule
}

// describe writes the rule for addr, with the names that like has.
func describe(a *codeflow.Analyzer, arch machine.Arch, addr uint64, like string) string {
	var frameRule rule.Rule
	switch {
	case !a.Rule(&frameRule, addr):
		return "none"
	case frameRule.Outermost:
		return "outermost"
	}
	text := fmt.Sprintf("%s%+d", arch.RegName(frameRule.CFA.Reg), frameRule.CFA.Offset)
	switch frameRule.CFA.Kind {
	case rule.AtReg:
		text = "[" + text + "]"
	case rule.Expr:
		text = describeExpression(arch, &frameRule)
	}
	for _, field := range strings.Fields(like)[1:] {
		name, _, isRegister := strings.Cut(field, "=")
		if !isRegister {
			text += " " + a.Evidence(addr)
			continue
		}
		loc := frameRule.Return
		if name != "ra" {
			reg, _ := arch.Reg(name)
			loc = frameRule.Regs[reg]
		}
		text += " " + name + "=" + describeLoc(arch, loc)
	}
	return text
}

func describeLoc(arch machine.Arch, loc rule.Loc) string {
	switch loc.Kind {
	case rule.Default:
		return "same"
	case rule.Lost:
		return "lost"
	case rule.AtCFA:
		return fmt.Sprint(loc.Offset)
	case rule.RegPlus:
		return arch.RegName(loc.Reg)
	case rule.AtReg:
		return fmt.Sprintf("[%s%+d]", arch.RegName(loc.Reg), loc.Offset)
	}
	return fmt.Sprintf("%+v", loc)
}
