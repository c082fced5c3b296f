//go:build !linux

package capture

import "os"

func statOpened(*os.File) fileStatus { return fileStatus{} }
