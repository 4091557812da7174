//go:build !linux

package natsclient

func trickle(<-chan struct{}) {}
