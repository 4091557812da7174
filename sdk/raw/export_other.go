//go:build !wasip1

package raw

func export(Instance) {}
