package unwind

// findRule sets p.region, p.rule and p.short for p.frame. It returns the rule's
// entry in the cache, or nil if the rule cannot be cached.
func (p *fullPath) findRule() *cacheEntry {
	f, r := p.frame, &p.region
	// A caller is most often in its callee's mapping.
	if r.holds(f.Addr()) && r.holds(f.PC) {
		return p.findRuleInRegion()
	}

	// A return address at the first byte of a mapping belongs to a call at the end
	// of the mapping before, unless a signal trampoline starts there.
	if !f.Exact {
		mapped := r.find(p.space, f.PC)
		if mapped && r.holds(f.Addr()) {
			return p.findRuleInRegion()
		}
		if mapped && r.start == f.PC {
			entry := p.findRuleInRegion()
			if p.rule.trampoline {
				return entry
			}
		}
	}
	mapped := r.find(p.space, f.Addr())
	if !mapped {
		*r = region{}
	}
	return p.findRuleInRegion()
}

// findRuleInRegion is findRule once p.region is set.
func (p *fullPath) findRuleInRegion() *cacheEntry {
	key, hasKey := p.region.keyOf(p.frame, p.arch)
	if hasKey {
		if whole, entry := p.u.cache.find(key); whole != nil {
			p.rule, p.short = whole, entry.shortRule()
			return entry
		}
	}

	err := p.compileRule(p.frame)
	if err != nil {
		p.compiled = frameRule{reason: NoModule, err: err}
	}
	p.rule = &p.compiled
	p.short = p.rule.shorten(p.arch, p.frame.Exact)
	// A file that cannot be used says nothing about the code, so that is not cached.
	if !hasKey || err != nil {
		return nil
	}
	p.rule.packed = p.rule.pack(p.abi, p.short)
	whole, entry := p.u.cache.add(key, p.rule, p.short)
	p.rule, p.short = whole, entry.shortRule()
	return entry
}

// cacheShortRule compiles and caches the rule of f, at which the fast path has
// missed, and reports whether the fast path can use it. p's position stays as it is.
func (p *fullPath) cacheShortRule(f Frame) bool {
	// No window holds a mapping's first byte, so findRule's special case cannot arise.
	if !p.region.holds(f.PC) && !p.region.find(p.space, f.PC) {
		return false
	}
	key, hasKey := p.region.keyOf(f, p.arch)
	if !hasKey {
		return false
	}
	if short := p.ruleFromSpan(f); short != noShortRule {
		_, entry := p.u.cache.add(key, nil, short)
		return !entry.shortRule().has(notShort)
	}
	if err := p.compileRule(f); err != nil {
		return false // acceptFrame will meet the error again, and report it.
	}
	whole := &p.compiled
	short := whole.shorten(p.arch, f.Exact)
	// The full path may never come here. A rule from CFI is cheap to find again and
	// sure to be the same, so the cost of keeping the whole is put off until it does.
	if whole.method == CFI && !short.has(notShort) {
		whole = nil
		if p.query.wholeRow {
			p.keepSpan(f, short)
		}
	} else {
		whole.packed = whole.pack(p.abi, short)
	}
	_, entry := p.u.cache.add(key, whole, short)
	return !entry.shortRule().has(notShort)
}
