package dwarf

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"example.com/unspool/internal/base/binread"
)

// noFile is the file of a call that names none.
const noFile = math.MaxUint32

// A fileTable is the directories and files in the header of a line program,
// numbered from 0 in every version. A unit includes hundreds of files and has
// code from a few, so an entry is only its offset until its path is needed.
type fileTable struct {
	files []fileEntry
	format
	unit                  *unit
	data                  []byte // the line program, from its header on
	compDir               value  // the unit's DW_AT_comp_dir
	dirFields, fileFields []field
	dirs                  []uint32 // offsets in data
}

// A field is one column of the directory or file entries (6.2.4.1).
type field struct {
	content uint64 // DW_LNCT_*
	layout  layout
}

type fileEntry struct {
	offset uint32 // in fileTable.data; 0 for file 0, which is not listed before DWARF 5
	path   atomic.Pointer[foundPath]
}

// A foundPath is a file's path, or why it could not be read.
type foundPath struct {
	path string
	err  error
}

// DWARF 2 to 4 do not describe the fields in the header, but always have these.
var (
	oldDirFields  = []field{{lnctPath, layout{classInline, widthString}}}
	oldFileFields = []field{
		{lnctPath, layout{classInline, widthString}},
		{lnctDirectoryIndex, layout{classConstant, widthULEB}},
		{0, layout{classOther, widthULEB}}, // time
		{0, layout{classOther, widthULEB}}, // size
	}
)

// readLists reads the list of directories and then that of files.
func (f *fileTable) readLists(r *binread.Reader) error {
	readList := f.readCountedList
	if f.version < 5 {
		f.dirFields, f.fileFields = oldDirFields, oldFileFields
		readList = f.readTerminatedList
	}
	s := newScratch()
	defer s.release()
	var err error
	s.offsets, err = readList(s.offsets[:0], r, &f.dirFields)
	if err != nil {
		return err
	}
	f.dirs = append(f.dirs, s.offsets...)
	s.offsets, err = readList(s.offsets[:0], r, &f.fileFields)
	if err != nil {
		return err
	}
	f.files = make([]fileEntry, len(s.offsets))
	for i, offset := range s.offsets {
		f.files[i].offset = offset
	}
	return nil
}

// readTerminatedList appends the offsets of the entries in a list of DWARF 2 to
// 4, which is numbered from 1 and ends in a zero byte.
func (f *fileTable) readTerminatedList(offsets []uint32, r *binread.Reader, fields *[]field) ([]uint32, error) {
	offsets = append(offsets, 0)
	for r.Len() > 0 && f.data[r.Pos()] != 0 {
		offsets = append(offsets, uint32(r.Pos()))
		if _, _, err := f.readEntry(r, *fields); err != nil {
			return offsets, err
		}
	}
	r.Skip(1)
	return offsets, nil
}

// readCountedList appends the offsets of the entries in a list of DWARF 5, which
// begins with its fields and its length. It sets *fields.
func (f *fileTable) readCountedList(offsets []uint32, r *binread.Reader, fields *[]field) ([]uint32, error) {
	*fields = make([]field, r.U8())
	for i := range *fields {
		(*fields)[i] = field{r.ULEB(), f.layoutOf(r.ULEB())}
	}
	count := r.ULEB()
	// Entries with no fields take no bytes, so nothing else would bound the loop.
	if count > uint64(r.Len()) {
		return offsets, errTruncated
	}
	for range count {
		offsets = append(offsets, uint32(r.Pos()))
		if _, _, err := f.readEntry(r, *fields); err != nil {
			return offsets, err
		}
	}
	return offsets, nil
}

func (f *fileTable) readEntry(r *binread.Reader, fields []field) (path value, dir uint64, err error) {
	for _, field := range fields {
		v, err := f.read(r, field.layout)
		switch {
		case err != nil:
			return path, dir, err
		case field.content == lnctPath:
			path = v
		case field.content == lnctDirectoryIndex:
			dir = v.n
		}
	}
	if r.Failed() {
		err = errTruncated
	}
	return path, dir, err
}

// entryAt returns the name and the directory number in the entry at offset.
func (f *fileTable) entryAt(offset uint32, fields []field) (name []byte, dir uint64, err error) {
	r := binread.New(f.data)
	r.Skip(uint64(offset))
	path, dir, err := f.readEntry(&r, fields)
	if err == nil {
		name, err = f.unit.resolveString(path, f.data)
	}
	return name, dir, err
}

var errFileNumber = errors.New("a file or directory number is not in the line table")

// path returns the path of the file with the given number.
func (c *unitCode) path(number uint32) (string, error) {
	l := c.lines
	if l == nil || number == noFile {
		return "", nil
	}
	if uint64(number) >= uint64(len(l.files)) {
		return "", errFileNumber
	}
	file := &l.files[number]
	found := file.path.Load()
	if found == nil {
		found = buildOnce(&c.mu, &file.path, func() *foundPath { return l.findPath(file.offset) })
	}
	return found.path, found.err
}

// findPath returns the path of the file entry at offset. Units that include the
// same header share one copy of its path.
func (f *fileTable) findPath(offset uint32) *foundPath {
	t := f.unit.file.table
	s := newScratch()
	defer s.release()
	var err error
	s.text, err = f.appendPath(s.text[:0], offset)
	if err == nil {
		err = t.countWork(len(s.text))
	}
	if err != nil {
		return &foundPath{err: fmt.Errorf("line table: %w", err)}
	}
	known := &t.paths[len(s.text)%shards]
	found := known.get(borrowString(s.text))
	if found == nil {
		found = &foundPath{path: string(s.text)}
		found = known.add(found.path, found)
		t.charge(len(found.path) + int(unsafe.Sizeof(*found)) + mapEntrySize)
	}
	return found
}

// appendPath joins the compilation directory, the directory and the name. It
// does not clean the result, as ".." may follow a symbolic link.
func (f *fileTable) appendPath(path []byte, offset uint32) ([]byte, error) {
	if offset == 0 {
		return path, nil
	}
	name, dirNumber, err := f.entryAt(offset, f.fileFields)
	if err != nil || isAbsolute(name) {
		return append(path, name...), err
	}
	if dirNumber >= uint64(len(f.dirs)) {
		return path, errFileNumber
	}
	var dir, compDir []byte
	if offset := f.dirs[dirNumber]; offset != 0 {
		dir, _, err = f.entryAt(offset, f.dirFields)
		if err != nil {
			return path, err
		}
	}
	// From DWARF 5 on, directory 0 is the compilation directory itself.
	isCompDir := f.version >= 5 && dirNumber == 0
	hasCompDir := f.compDir.class != classOther
	if hasCompDir && !isCompDir && !isAbsolute(dir) {
		compDir, err = f.unit.resolveString(f.compDir, f.unit.data)
		if err != nil {
			return path, err
		}
	}
	for _, part := range [...][]byte{compDir, dir, name} {
		if len(part) > 0 && len(path) > 0 && path[len(path)-1] != '/' {
			path = append(path, '/')
		}
		path = append(path, part...)
	}
	return path, nil
}

// isAbsolute also knows the paths of a cross compiler that ran on Windows.
func isAbsolute(path []byte) bool {
	if len(path) > 0 && path[0] == '/' {
		return true
	}
	hasDrive := len(path) > 2 && path[1] == ':'
	return hasDrive && (path[2] == '/' || path[2] == '\\')
}
