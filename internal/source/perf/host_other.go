//go:build !linux

package perf

import "os"

func statOpened(*os.File) fileStatus { return fileStatus{} }
