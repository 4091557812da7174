package cluster

import (
	"errors"
	"sync"
	"time"
)

// moduleCacheTime is long enough for all of a host's pipelines to start from one fetch.
const moduleCacheTime = time.Minute

// moduleCache holds the bytes of the plugins that this host has recently stored or fetched, by digest.
type moduleCache struct{ fetches sync.Map }

type moduleFetch struct {
	done chan struct{} // closed once wasm and err are set
	wasm []byte
	err  error
}

// get returns a module, and calls fetch unless it is cached or being fetched. A slow fetch delays no other module.
func (m *moduleCache) get(digest string, fetch func() ([]byte, error)) ([]byte, error) {
	f := &moduleFetch{done: make(chan struct{}), err: errors.New("the fetch did not return")}
	defer close(f.done)
	for {
		found, shared := m.fetches.LoadOrStore(digest, f)
		if !shared {
			break
		}
		// A failure is not shared, as the other caller's context may have caused it.
		other := found.(*moduleFetch)
		<-other.done
		if other.err == nil {
			return other.wasm, nil
		}
	}
	defer func() { // also after a panic, which stops only one pipeline
		if f.err != nil {
			m.fetches.Delete(digest)
		} else {
			time.AfterFunc(moduleCacheTime, func() { m.fetches.Delete(digest) })
		}
	}()
	f.wasm, f.err = fetch()
	return f.wasm, f.err
}

// cached returns a plugin's bytes if they are here, and otherwise nil.
func (m *moduleCache) cached(digest string) []byte {
	found, ok := m.fetches.Load(digest)
	if !ok {
		return nil
	}
	f := found.(*moduleFetch)
	<-f.done
	return f.wasm
}
