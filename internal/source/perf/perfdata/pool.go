package perfdata

// maxPoolSize limits the memory of the samples that are kept for reuse.
const maxPoolSize = 32 << 20

// A pool keeps used samples for their storage, so that reading a sample
// usually allocates nothing.
type pool struct {
	samples []*Sample
	size    int
}

func (p *pool) get() *Sample {
	n := len(p.samples)
	if n == 0 {
		return new(Sample)
	}
	s := p.samples[n-1]
	p.samples = p.samples[:n-1]
	p.size -= s.memorySize()
	return s
}

func (p *pool) put(s *Sample) {
	if p.size < maxPoolSize {
		p.samples = append(p.samples, s)
		p.size += s.memorySize()
	}
}
