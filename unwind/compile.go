package unwind

import "fmt"

// compileRule fills p.compiled with the rule of f, which lies in p.region. If no
// method has an answer, the rule says why. An error means that the region's file
// cannot be used, and p.compiled then means nothing.
func (p *fullPath) compileRule(f Frame) error {
	return p.withQuery(f, func(q *ruleQuery) {
		r := &p.compiled
		p.askMethods(q, r)
		r.afterClone = mayFollowClone(q, r)
		r.checkAgainstStack = p.region.isGenerated() && r.isDoubtfulInGeneratedCode(q.arch, q.exact)
		q.wholeRow = p.servesWholeRow(q, r)
	})
}

// askMethods fills r from the most trusted method that has an answer. A Stepper is
// not among them, because its answers are not rules: stepToCaller asks it each time.
func (p *fullPath) askMethods(q *ruleQuery, r *frameRule) {
	u := p.u
	*r = frameRule{}
	var tableErr error
	if q.file != nil {
		tableErr = u.tableRule(q, r)
	}

	// A signal trampoline or a fiber's root outranks the tables. They are asked first
	// only because their answer can mostly rule those out, without a look at the code.
	if !isInOrdinaryFunction(q, r) {
		isTrampoline := u.trampolineRule(q, r)
		if isTrampoline {
			return
		}
		isFiberRoot := u.readsFiles() && fiberRootRule(q, r)
		if isFiberRoot {
			return
		}
	}

	switch {
	case r.exists():
		// Go's compiler describes every instruction. Other tables can be wrong.
		if r.method != GoTable && u.allows(Instructions) {
			p.correctRule(q, r)
		}
	case p.region.mapping != nil:
		p.guessRule(q, r, tableErr)
	case q.exact && u.allows(Instructions):
		badCallRule(q, r)
	default:
		*r = frameRule{reason: Unmapped}
	}
}

// tableMethods are the methods that read a file's tables, in the order in which
// they are asked. Each fills the rule and reports true, or declines and leaves it
// empty. An error says that the table is damaged.
var tableMethods = [...]struct {
	method  Method
	compile func(*ruleQuery, *frameRule) (found bool, err error)
}{
	{GoTable, goTableRule},
	{CFI, ehFrameRule},
	{CFI, debugFrameRule},
	{SFrame, sframeRule},
}

// tableRule fills r from the first table that has an answer. If none has, it leaves
// r empty, and returns the error of the first table that was damaged.
func (u *Unwinder) tableRule(q *ruleQuery, r *frameRule) error {
	var firstErr error
	for _, m := range tableMethods {
		if !u.allows(m.method) {
			continue
		}
		found, err := m.compile(q, r)
		if found {
			r.method = m.method
			return nil
		}
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", q.file.Main.Path, err)
		}
	}
	return firstErr
}

// guessRule fills r for mapped code that no table covers, from its instructions or
// else its frame pointer. tableErr is the error of a damaged table, if there was one.
func (p *fullPath) guessRule(q *ruleQuery, r *frameRule, tableErr error) {
	u := p.u
	// Without its file, nothing says that code keeps a frame pointer. If it does
	// not, following one would skip its callers without a sign. A user who allows
	// no method that reads files has accepted that risk.
	mayKeepFP := p.region.err == nil || !u.readsFiles()
	if u.allows(Instructions) {
		switch instructionRule(q, r) {
		case ruleDerived:
			r.method = Instructions
			return
		case noFramePointer:
			mayKeepFP = false
		}
	}
	switch {
	case tableErr != nil:
		// The damaged table may have said that the code keeps no frame pointer.
		*r = frameRule{reason: BadRule, err: tableErr}
	case mayKeepFP && u.allows(FramePointer):
		*r = *archOf(q.arch).record
	default:
		*r = frameRule{reason: NoRule}
	}
}
