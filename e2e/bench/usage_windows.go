package main

import "os"

// peakRSS is not kept for a process that has ended.
func peakRSS(*os.ProcessState) int64 { return 0 }
