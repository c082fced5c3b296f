package unwind

// sframeRule fills r from .sframe. See tableMethods.
func sframeRule(*site, *rule) (bool, error) { return false, nil }
