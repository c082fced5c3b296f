// Package sframe holds small shared libraries that have both .sframe and
// .eh_frame, one for each version of SFrame and architecture. It exports nothing.
package sframe

//go:generate sh make.sh
