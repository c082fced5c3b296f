package unwind

import (
	"os"
	"runtime"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/pclntab"
)

// The stacks themselves are tested in internal/unwinding/gorule. This holds, for the
// architecture that the test runs on, that compiled Go code takes the fast path.
func TestGoFramesHaveShortRules(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs the test to be an ELF file")
	}
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pcs := make([]uintptr, 2) // in this function and in testing.tRunner
	runtime.Callers(1, pcs)
	self := runtime.FuncForPC(pcs[0])
	err = objfile.NewStore(nil, 1<<30).Handle(objfile.Ref{Path: path}).Use(func(o *objfile.OpenModule) error {
		table, err := pclntab.Of(o)
		if err != nil {
			return err
		}
		q := ruleQuery{arch: o.Main.Arch, file: o}
		for fn := range table.Functions() {
			if fn.Name == self.Name() {
				q.bias = uint64(self.Entry()) - fn.Start
			}
		}
		for _, pc := range pcs {
			q.pc = uint64(pc)
			r := frameRule{method: GoTable}
			if found, err := goTableRule(&q, &r); !found || r.shorten(q.arch, q.exact).has(notShort) {
				t.Errorf("at %#x: found %v, %v: %+v", pc, found, err, r)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
