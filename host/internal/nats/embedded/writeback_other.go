//go:build !linux

package embedded

func writeBack(<-chan struct{}) {}
