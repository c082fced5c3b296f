// Package llvm speaks the protocol of llvm-symbolizer, by which the sanitizers and
// pprof ask for names. Each line of input is one request:
//
//	[CODE|DATA|FRAME] [FILE | "FILE" | BUILDID:HEX] ADDRESS
//
// The answer is written before the next line is waited for.
package llvm

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// maxModules bounds the files that are remembered. Past it they are all forgotten.
const maxModules = 4096

// A Server answers requests about any number of files.
type Server struct {
	// Prepare, if set, is called before a file is first read. It may fetch what that lacks.
	Prepare func(*module.Module)
	// Warn receives the first problem of each file.
	Warn func(error)

	opts       *Options
	store      *module.Store
	symbolizer *symbol.Symbolizer
	modules    map[module.Ref]*openedModule
	locations  []symbol.Location // reused from one answer to the next
}

type openedModule struct {
	module *module.Module
	err    error // why it cannot be read
	warned bool
}

// NewServer returns a Server of the files in store.
func NewServer(store *module.Store, opts *Options) *Server {
	names := symbol.Mangled
	if opts.shortNames {
		names = symbol.Short
	} else if opts.demangle {
		names = symbol.Full
	}
	return &Server{
		opts:       opts,
		store:      store,
		symbolizer: symbol.New(&symbol.Options{Names: names, CacheBytes: symbol.NoCache}),
		modules:    map[module.Ref]*openedModule{},
	}
}

// Serve answers the requests of the command line or, if there are none, those of in.
func (s *Server) Serve(out io.Writer, in io.Reader) error {
	if len(s.opts.requests) > 0 {
		_, err := out.Write(s.answerArguments())
		return err
	}
	w := bufio.NewWriterSize(out, 64<<10)
	var answer []byte
	for line, err := range textio.AllLines(textio.FlushingReader{In: in, Flush: w.Flush}, textio.MaxLine) {
		if err != nil {
			return errors.Join(w.Flush(), fmt.Errorf("standard input: %w", err))
		}
		answer = s.appendAnswer(answer[:0], string(line.Text))
		if s.opts.style == styleJSON {
			answer = append(answer, '\n')
		}
		if _, err := w.Write(answer); err != nil {
			return err
		}
	}
	return w.Flush()
}

// answerArguments returns all the answers, which in JSON make one array.
func (s *Server) answerArguments() (b []byte) {
	isJSON := s.opts.style == styleJSON
	separator := byte('[')
	for _, text := range s.opts.requests {
		if isJSON {
			b = append(b, separator)
			separator = ','
		}
		b = s.appendAnswer(b, text)
	}
	if isJSON {
		b = append(b, "]\n"...)
	}
	return b
}

// An answer is all that is known of a request.
type answer struct {
	request
	err       error // why nothing is known
	locations []symbol.Location
	variable  symtab.Symbol
}

// appendAnswer always appends one, as the client is waiting.
func (s *Server) appendAnswer(b []byte, text string) []byte {
	a := answer{locations: append(s.locations[:0], symbol.Location{})}
	a.request, a.err = parseRequest(text, s.opts.file)
	if a.err == nil {
		s.lookUp(&a)
	}
	s.locations = a.locations
	if s.opts.style == styleJSON {
		return s.opts.appendJSON(b, &a)
	}
	return s.opts.appendText(b, &a)
}

func (s *Server) lookUp(a *answer) {
	m := s.open(a.file)
	a.err = m.err
	err := m.err
	addr := a.addr - s.opts.adjustment
	switch {
	case err != nil:
	case a.command == commandCode:
		a.locations, err = s.symbolizer.AppendELF(a.locations[:0], m.module, addr)
	case a.command == commandData:
		err = bridge.HandleOf(m.module).ForNames().Use(func(o *objfile.OpenModule) error {
			a.variable, _ = symtab.VariableAt(o, addr)
			return nil
		})
		if s.opts.demangle {
			a.variable.Name = demangle.Demangle(a.variable.Name, demangle.Full)
		}
	}
	if !s.opts.inlines {
		// As in LLVM, the line is the innermost and the name that of the symbol.
		outermost := a.locations[len(a.locations)-1]
		a.locations = a.locations[:1]
		a.locations[0].Function, a.locations[0].Offset = outermost.Function, outermost.Offset
		a.locations[0].Inlined = false
	}
	if err != nil && !errors.Is(err, symbol.ErrNotFound) && !m.warned {
		m.warned = true
		s.Warn(err)
	}
}

func (s *Server) open(ref module.Ref) *openedModule {
	m := s.modules[ref]
	if m != nil {
		return m
	}
	if len(s.modules) == maxModules {
		clear(s.modules)
	}
	m = &openedModule{module: s.store.Module(ref)}
	if s.Prepare != nil {
		s.Prepare(m.module)
	}
	_, _, m.err = bridge.HandleOf(m.module).ForNames().CodeIDs()
	s.modules[ref] = m
	return m
}
