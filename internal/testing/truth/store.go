package truth

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/klauspost/compress/zstd"

	"example.com/unspool/internal/testing/truth/record"
)

// Suffix ends the name of a stored recording, which is otherwise its program's.
const Suffix = ".jsonl.zst"

// Save writes r to a file, compressed. One sample's stack is much like the last's.
func Save(path string, r *record.Recording) error {
	var compressed bytes.Buffer
	w, err := zstd.NewWriter(&compressed)
	if err != nil {
		return err
	}
	if err := errors.Join(r.Write(w), w.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, compressed.Bytes(), 0o644)
}

// Load reads what Save wrote.
func Load(path string) (*record.Recording, error) {
	compressed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := zstd.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	defer text.Close()
	r, err := record.Read(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}
