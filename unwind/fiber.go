package unwind

import "example.com/unspool/internal/unwinding/rule"

// A fiberRoot is the code to which the function given to makecontext returns:
// glibc's __start_context. Nothing called it, but its unwind table may not say so.
// Where makecontext has made up the return address, that is the root's first byte,
// and a lookup one byte earlier finds another function. So it is known by its bytes.
type fiberRoot struct {
	code     string
	operands string // the bits of code that vary, such as a jump's target; may be empty
	returnAt uint64 // the offset to which the fiber's function returns

	// commonplace says that a compiler might write the same code after a call.
	commonplace bool
}

// maxFiberRoot is the size of the longest fiberRoot.code.
const maxFiberRoot = 16

// fiberRootRule replaces r, which a table may have filled, if q is in the root of a
// fiber. It reports whether it did.
func fiberRootRule(q *ruleQuery, r *frameRule) bool {
	if r.method == GoTable {
		return false
	}
	roots := archOf(q.arch).fiberRoots
	// All of an architecture's roots have the same returnAt, so one read serves.
	returnAt := roots[0].returnAt
	root := findFiberRoot(roots, q.code(q.pc-returnAt, maxFiberRoot))
	atReturn := root != nil && (!root.commonplace || (!q.exact && !mayFollowCall(q)))
	if !atReturn && !isWithinFiberRoot(q, r, roots) {
		return false
	}
	*r = frameRule{Rule: rule.Rule{Outermost: true}, method: Instructions, uncalled: atReturn && returnAt == 0}
	return true
}

// isWithinFiberRoot reports whether the FDE that gave r is that of a root, as it is
// once the fiber's function has returned.
func isWithinFiberRoot(q *ruleQuery, r *frameRule, roots []fiberRoot) bool {
	if r.method != CFI {
		return false
	}
	root := findFiberRoot(roots, q.code(q.row.FuncStart+q.bias, maxFiberRoot))
	return root != nil && !root.commonplace
}

// findFiberRoot returns the root with which code starts, or nil.
func findFiberRoot(roots []fiberRoot, code []byte) *fiberRoot {
	for i := range roots {
		if roots[i].starts(code) {
			return &roots[i]
		}
	}
	return nil
}

func (root *fiberRoot) starts(code []byte) bool {
	if len(code) < len(root.code) {
		return false
	}
	for i := range len(root.code) {
		b := code[i]
		if root.operands != "" {
			b &^= root.operands[i]
		}
		if b != root.code[i] {
			return false
		}
	}
	return true
}
