//go:build !linux

package main

func processLimits() []memoryLimit { return nil }
