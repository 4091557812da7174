package jetstream

// Usage is an amount of JetStream's file storage, in the bytes of one replica.
type Usage struct {
	Used  int64
	Limit int64 // 0 if it is not known: a server does not tell clients its own limit
}

// Large writers leave up to a tenth of the storage to small ones.
const reservedDivisor = 10

// Admits reports whether something of a given size may take more bytes. It has
// to leave as much free as its own size, up to a tenth of the limit. As storage
// runs short, the largest writer therefore waits first and the others go on.
func (u Usage) Admits(size, more int64) bool {
	return u.Limit == 0 || u.Limit-u.Used-more >= min(size, u.Limit/reservedDivisor)
}
