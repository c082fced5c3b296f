package snapfile

import "example.com/unspool/unwind"

var interpretedKeys = []string{"language", "function", "file", "line", "start_line", "anchor"}

// interpreted reads one element of "interpreted".
func (d *Decoder) interpreted() error {
	var f unwind.InterpretedFrame
	var seen keySet
	err := d.members(interpretedKeys, &seen, func(key string) (err error) {
		switch key {
		case "language":
			f.Language, err = d.text()
		case "function":
			f.Function, err = d.text()
		case "file":
			f.File, err = d.text()
		case "line":
			f.Line, err = d.int()
		case "start_line":
			f.StartLine, err = d.int()
		case "anchor":
			f.Anchor, err = d.address()
		}
		return err
	})
	if err != nil {
		return err
	}
	d.obj.Interpreted = append(d.obj.Interpreted, f)
	return seen.require("language")
}

func (e *encoder) interpreted(f *unwind.InterpretedFrame) {
	e.path("language", f.Language) // unlike text, this writes an empty string too
	e.text("function", f.Function)
	if f.File != "" {
		e.path("file", f.File)
	}
	e.int("line", int64(f.Line))
	e.int("start_line", int64(f.StartLine))
	if f.Anchor != 0 {
		e.address("anchor", f.Anchor)
	}
}
