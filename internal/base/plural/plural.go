// Package plural words the numbers in messages.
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

// Count returns "1 stack" or "2 stacks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Number(n) + " " + noun + "s"
}

// Percent never rounds a part to all or to nothing.
func Percent(part, whole int) string {
	switch part {
	case 0:
		return "0%"
	case whole:
		return "100%"
	}
	return fmt.Sprintf("%.1f%%", min(max(100*float64(part)/float64(whole), 0.1), 99.9))
}
