//go:build !linux

package broker

func trickle(<-chan struct{}) {}
