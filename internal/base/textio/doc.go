// Package textio reads line-based files as people and tools really write them,
// and makes names from the input safe to print.
//
// [Lines], [Field] and [ParseHex] take apart files such as /proc/PID/maps and
// perf maps, which can have millions of lines, without allocating for each.
//
// [Clean] and [AppendJSONString] write text that came from the target, and so may
// hold anything, in a form that cannot steer a terminal. Neither strconv.Quote nor
// encoding/json serves: the first also escapes what is harmless, and the second
// lets through the C1 controls and the characters that reorder text.
package textio
