// Package writers holds two programs in other languages that write snapshots,
// the format of docs/formats.md, for unspool to read later and elsewhere.
//
// c/crash_snapshot.c is a crash handler to link into a C or C++ program. It
// needs no unwinder or symbols in the process, and no core dump:
//
//	cc app.c crash_snapshot.c -o app
//	CRASH_SNAPSHOT=crash.jsonl ./app
//	unspool stack crash.jsonl
//
// gdb/snapshot.py adds a gdb command that saves every thread:
//
//	gdb -batch -x snapshot.py -p PID -ex 'snapshot threads.jsonl'
//	unspool stack threads.jsonl
package writers
