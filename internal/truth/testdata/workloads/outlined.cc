// With -Oz, clang moves common runs of instructions into functions of their own,
// which keep to no ABI, and its arm64 tables are right only at calls.
// flags: -Oz
#include "objects.cc"
