// Package plural words the counts in messages: "1 stack", "12,345 stacks", "3.2%".
// The messages are in English only, which is too little to need golang.org/x/text.
package plural

import (
	"fmt"
	"strconv"
)

// Number groups the digits of a count: 12,345.
func Number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

// Count returns a number and a noun with a regular plural: "1 stack" or "2 stacks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Number(n) + " " + noun + "s"
}

// Percent returns part as a percentage of whole. It never rounds to all or to
// nothing, so "100%" means that there is no exception.
func Percent(part, whole int) string {
	switch part {
	case 0:
		return "0%"
	case whole:
		return "100%"
	}
	percent := 100 * float64(part) / float64(whole)
	return fmt.Sprintf("%.1f%%", min(max(percent, 0.1), 99.9))
}
