// With -Oz, clang moves common runs of instructions into functions of their own,
// which keep to no ABI, and its arm64 tables are right only at calls.
// GCC loads constants by push and pop on x86-64, and its tables do not say so.
// flags: -Oz
#include "objects.cc"
