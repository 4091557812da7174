// Package wakeup lets one goroutine wake another without waiting for it.
package wakeup

// Send puts a token into a channel that holds one, unless it has one already.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
