package main

// A field is one number of package python's layout, and how C spells it in the minor
// versions from first to last.
type field struct {
	name        string
	first, last int
	expression  string
}

const latest = 99

var fields = []field{
	{"interpretersHead", 10, latest, "offsetof(_PyRuntimeState, interpreters.head)"},
	{"interpreterNext", 10, latest, "offsetof(PyInterpreterState, next)"},
	{"threadsHead", 10, 10, "offsetof(PyInterpreterState, tstate_head)"},
	{"threadsHead", 11, latest, "offsetof(PyInterpreterState, threads.head)"},

	{"threadNext", 10, latest, "offsetof(PyThreadState, next)"},
	{"threadID", 11, latest, "offsetof(PyThreadState, native_thread_id)"},
	{"threadFrame", 10, 10, "offsetof(PyThreadState, frame)"},
	{"threadFrame", 13, latest, "offsetof(PyThreadState, current_frame)"},
	{"threadCFrame", 10, 12, "offsetof(PyThreadState, cframe)"},
	{"threadRootCFrame", 10, 12, "offsetof(PyThreadState, root_cframe)"},
	{"cframePrevious", 10, 10, "offsetof(CFrame, previous)"},
	{"cframePrevious", 11, 12, "offsetof(_PyCFrame, previous)"},
	{"cframeFrame", 11, 12, "offsetof(_PyCFrame, current_frame)"},

	{"framePrevious", 10, 10, "offsetof(PyFrameObject, f_back)"},
	{"framePrevious", 11, latest, "offsetof(_PyInterpreterFrame, previous)"},
	{"frameCode", 10, 10, "offsetof(PyFrameObject, f_code)"},
	{"frameCode", 11, 12, "offsetof(_PyInterpreterFrame, f_code)"},
	{"frameCode", 13, latest, "offsetof(_PyInterpreterFrame, f_executable)"},
	{"frameInstruction", 10, 10, "offsetof(PyFrameObject, f_lasti)"},
	{"frameInstruction", 11, 12, "offsetof(_PyInterpreterFrame, prev_instr)"},
	{"frameInstruction", 13, latest, "offsetof(_PyInterpreterFrame, instr_ptr)"},
	{"frameStackDepth", 10, 10, "offsetof(PyFrameObject, f_stackdepth)"},
	{"frameOwner", 11, latest, "offsetof(_PyInterpreterFrame, owner)"},
	{"frameCopyIndex", 14, latest, "IF_FREE_THREADED(offsetof(_PyInterpreterFrame, tlbc_index))"},
	{"ownerGenerator", 11, latest, "FRAME_OWNED_BY_GENERATOR"},
	{"ownerEntry", 12, 13, "FRAME_OWNED_BY_CSTACK"},
	{"ownerEntry", 14, latest, "FRAME_OWNED_BY_INTERPRETER"},

	{"objectType", 10, latest, "offsetof(PyObject, ob_type)"},
	{"typeBasicSize", 10, latest, "offsetof(PyTypeObject, tp_basicsize)"},

	{"codeSize", 10, 10, "sizeof(PyCodeObject)"},
	{"codeSize", 11, latest, "offsetof(PyCodeObject, co_code_adaptive)"},
	{"codeName", 10, 10, "offsetof(PyCodeObject, co_name)"},
	{"codeName", 11, latest, "offsetof(PyCodeObject, co_qualname)"},
	{"codeFile", 10, latest, "offsetof(PyCodeObject, co_filename)"},
	{"codeLineTable", 10, latest, "offsetof(PyCodeObject, co_linetable)"},
	{"codeFirstLine", 10, latest, "offsetof(PyCodeObject, co_firstlineno)"},
	{"codeFirstTraceable", 11, latest, "offsetof(PyCodeObject, _co_firsttraceable)"},
	{"codeVersion", 12, latest, "offsetof(PyCodeObject, co_version)"},
	{"codeCopies", 14, latest, "IF_FREE_THREADED(offsetof(PyCodeObject, co_tlbc))"},
	{"copiesEntries", 14, latest, "IF_FREE_THREADED(offsetof(_PyCodeArray, entries))"},

	{"bytesSize", 10, latest, "offsetof(PyVarObject, ob_size)"},
	{"bytesData", 10, latest, "offsetof(PyBytesObject, ob_sval)"},
	{"stringLength", 10, latest, "offsetof(PyASCIIObject, length)"},
	{"stringState", 10, latest, "offsetof(PyASCIIObject, state)"},
	{"stringASCIIData", 10, latest, "sizeof(PyASCIIObject)"},
	{"stringCompactData", 10, latest, "sizeof(PyCompactUnicodeObject)"},
}

// ownFields are the members of _Py_DebugOffsets, the interpreter's own table, that
// give a field of the layout.
var ownFields = []field{
	{"interpretersHead", 13, latest, "runtime_state.interpreters_head"},
	{"interpreterNext", 13, latest, "interpreter_state.next"},
	{"threadsHead", 13, latest, "interpreter_state.threads_head"},
	{"threadNext", 13, latest, "thread_state.next"},
	{"threadID", 13, latest, "thread_state.native_thread_id"},
	{"threadFrame", 13, latest, "thread_state.current_frame"},
	{"framePrevious", 13, latest, "interpreter_frame.previous"},
	{"frameCode", 13, latest, "interpreter_frame.executable"},
	{"frameInstruction", 13, latest, "interpreter_frame.instr_ptr"},
	{"frameOwner", 13, latest, "interpreter_frame.owner"},
	{"frameCopyIndex", 14, latest, "interpreter_frame.tlbc_index"},
	{"objectType", 13, latest, "pyobject.ob_type"},
	{"codeSize", 13, latest, "code_object.co_code_adaptive"},
	{"codeName", 13, latest, "code_object.qualname"},
	{"codeFile", 13, latest, "code_object.filename"},
	{"codeLineTable", 13, latest, "code_object.linetable"},
	{"codeFirstLine", 13, latest, "code_object.firstlineno"},
	{"codeCopies", 14, latest, "code_object.co_tlbc"},
	{"bytesSize", 13, latest, "bytes_object.ob_size"},
	{"bytesData", 13, latest, "bytes_object.ob_sval"},
	{"stringLength", 13, latest, "unicode_object.length"},
	{"stringState", 13, latest, "unicode_object.state"},
	{"stringASCIIData", 13, latest, "unicode_object.asciiobject_size"},
}

// preamble starts the C file that measures them. A bit field has no offsetof, so it
// defines a string in which only that field is set.
const preamble = `
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#ifdef Py_GIL_DISABLED
#define IF_FREE_THREADED(x) (x)
#else
#define IF_FREE_THREADED(x) 0
#endif

typedef __typeof__(((PyASCIIObject *)0)->state) State;
const State stringKindBit = {.kind = 1};
const State stringCompactBit = {.compact = 1};
const State stringASCIIBit = {.ascii = 1};
const unsigned long minor = PY_MINOR_VERSION;
const unsigned long freeThreaded = IF_FREE_THREADED(1);
`

var bitFields = []string{"stringKindBit", "stringCompactBit", "stringASCIIBit"}
