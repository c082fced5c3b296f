// Package prefetch asks the processor to start loading memory that will be
// read soon. It is only a hint, and on most hosts does nothing.
package prefetch
