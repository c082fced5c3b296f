// Package prefetch asks the processor to start loading memory that will be
// read soon. It is only a hint, and on most hosts does nothing. Go keeps its own
// prefetch instruction inside the runtime, so this one is written in assembly.
package prefetch
