//go:build unix && !linux

package mmap

const noReserve = 0

func keepPagesSmall([]byte) {}
